import { z } from "zod";
import { hashOf } from "../../lib/digest.ts";

export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const DNS_NAME = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

/** The name of a namespace or Service. */
export const dnsLabel = z
  .string()
  .max(63)
  .regex(DNS_LABEL, "must be lower-case letters, digits and inner dashes");

/** The name of most other objects, or a host. */
export const dnsName = z
  .string()
  .max(253)
  .regex(DNS_NAME, "must be lower-case letters, digits, inner dashes and dots");

/** A name that is too long is cut and given a hash of the whole, so it stays unique. */
export function fitName(name: string, maxLength = 63): string {
  if (name.length <= maxLength) return name;
  return `${name.slice(0, maxLength - 9).replace(/[-.]+$/, "")}-${hashOf(name, 8)}`;
}
