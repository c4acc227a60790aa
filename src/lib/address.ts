import { existsSync } from "node:fs";
import { UserError } from "./errors.ts";

export interface Address {
  readonly host: string;
  readonly port: number;
}

const ADDRESS = /^(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):([0-9]{1,5})$/;

/** `host:port` or `[IPv6]:port`. */
export function isAddress(text: string): boolean {
  return Number(ADDRESS.exec(text)?.[3]) <= 65_535;
}

/** No host means every IPv4 interface, and so does `[::]` on a kernel that has no IPv6. */
export function parseAddress(text: string): Address {
  const [, v6, host, port] = ADDRESS.exec(text) ?? [];
  if (v6 === "::" && !existsSync("/proc/net/if_inet6")) return parseAddress(`:${port}`);
  return { host: v6 ?? (host || "0.0.0.0"), port: Number(port) };
}

export function formatHost(host: string): string {
  return host.includes(":") ? `[${host}]` : host;
}

export function formatAddress({ host, port }: Address): string {
  return `${formatHost(host)}:${port}`;
}

/** Runs `listen`, and words its failure for the config key `listen.<name>`. */
export function listenOn<T>(name: string, at: Address, listen: () => T): T {
  try {
    return listen();
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const why =
      code === "EADDRINUSE" ? "the address is already in use, or is not this machine's" : message;
    const text = `cannot listen on ${formatAddress(at)} (listen.${name}): ${why}`;
    throw new UserError(text, { cause });
  }
}
