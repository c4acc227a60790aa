// An IPv4 address as a number, which a route holds in place. Its text is two cache misses away.
import { isIPv4 } from "node:net";

export const NOT_IPV4 = 0;
const ZERO = "0".charCodeAt(0);
const DOT = ".".charCodeAt(0);

export function packIPv4(ip: string): number {
  if (!isIPv4(ip)) return NOT_IPV4;
  return ip.split(".").reduce((packed, octet) => (packed << 8) | Number(octet), 0);
}

/** Writes the dotted form, and returns where it ended. */
export function writeIPv4(bytes: Buffer, start: number, packed: number): number {
  let at = start;
  for (let shift = 24; shift >= 0; shift -= 8) {
    const octet = (packed >> shift) & 0xff;
    if (octet >= 100) bytes[at++] = ZERO + ((octet / 100) | 0);
    if (octet >= 10) bytes[at++] = ZERO + (((octet / 10) | 0) % 10);
    bytes[at++] = ZERO + (octet % 10);
    if (shift > 0) bytes[at++] = DOT;
  }
  return at;
}

export function ipv4TextLength(packed: number): number {
  let length = "...".length;
  for (let shift = 24; shift >= 0; shift -= 8) {
    const octet = (packed >> shift) & 0xff;
    length += octet >= 100 ? 3 : octet >= 10 ? 2 : 1;
  }
  return length;
}
