// Which addresses a sandbox's own rules leave open. Two ranges are either nested or apart.

import ipaddr from "ipaddr.js";
import type { SandboxPool } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";
import type { EgressRules } from "../model/sandbox.ts";

export const EVERYWHERE = ["0.0.0.0/0", "::/0"];
/** Private, shared, link-local and loopback ranges, where clusters and metadata services live. */
const NOT_PUBLIC = [
  ...[
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "127.0.0.0/8",
  ],
  ...["fc00::/7", "fe80::/10", "::1/128"],
];

export interface IpBlock {
  readonly cidr: string;
  readonly except: string[];
}

export const PUBLIC_BLOCKS = EVERYWHERE.flatMap((range) => without(range, NOT_PUBLIC));

/** An address or a range, as the API server wants it. Undefined if it is neither. */
export function rangeOf(text: string): string | undefined {
  const cidr = text.includes("/") ? text : `${text}/${text.includes(":") ? 128 : 32}`;
  const isIPv4 = ipaddr.IPv4.isValidCIDRFourPartDecimal(cidr);
  if (!isIPv4 && (/[.%]/.test(cidr) || !ipaddr.IPv6.isValidCIDR(cidr))) return undefined;
  const network = ipaddr[isIPv4 ? "IPv4" : "IPv6"].networkAddressFromCIDR(cidr);
  return network.range() === "ipv4Mapped" ? undefined : `${network}/${ipaddr.parseCIDR(cidr)[1]}`;
}

/** The public addresses that are allowed, or not denied. */
export function openBlocks({ allow, deny }: EgressRules): IpBlock[] {
  const closed = [...NOT_PUBLIC, ...withIPv6(deny)];
  return [
    ...EVERYWHERE.flatMap((range) => without(range, closed)),
    ...withIPv6(allow).flatMap((range) => without(range, NOT_PUBLIC)),
  ];
}

/** Refuses a rule that would have no effect. What the pool's `allowEgress` opens is always open. */
export function requireWithinPool(
  { allow, deny }: EgressRules,
  { spec: { network } }: SandboxPool,
): void {
  const granted = network.allowEgress.flatMap(({ to }) =>
    to.flatMap(({ ipBlock }) => ipBlock ?? []),
  );
  const isGranted = (range: string) =>
    granted.some(
      ({ cidr, except = [] }) =>
        (contains(cidr, range) || contains(range, cidr)) && without(range, except).length > 0,
    );
  const isPublic = (range: string) => without(range, NOT_PUBLIC).length > 0;
  const beyond = allow.find((range) => !isGranted(range) && !(network.internet && isPublic(range)));
  if (beyond)
    throw new SandboxError(
      "NOT_ALLOWED",
      `The pool's spec.network does not let its sandboxes reach ${beyond}.`,
    );
  const kept = deny.find((range) => !EVERYWHERE.includes(range) && isGranted(range));
  if (kept)
    throw new SandboxError(
      "NOT_ALLOWED",
      `${kept} cannot be denied: the pool's spec.network.allowEgress opens it to all its sandboxes.`,
    );
}

/** E2B's word for all traffic is 0.0.0.0/0. */
function withIPv6(ranges: readonly string[]): readonly string[] {
  return ranges.includes("0.0.0.0/0") ? [...new Set([...ranges, "::/0"])] : ranges;
}

function without(cidr: string, others: readonly string[]): IpBlock[] {
  if (others.some((other) => contains(other, cidr))) return [];
  return [{ cidr, except: others.filter((other) => contains(cidr, other)) }];
}

function contains(outer: string, inner: string): boolean {
  if (!ipaddr.isValidCIDR(outer) || !ipaddr.isValidCIDR(inner)) return false;
  const [[base, bits], [address, innerBits]] = [ipaddr.parseCIDR(outer), ipaddr.parseCIDR(inner)];
  return base.kind() === address.kind() && bits <= innerBits && address.match(base, bits);
}
