// Compares a stored object with a draft, as far as that can be done without the API server.
import { parseQuantity } from "../../kube/quantity.ts";

const QUANTITY_MAPS = ["requests", "limits"];

type Node = Record<string, unknown> | undefined;

/** True only if `live` surely has all that `wanted` has. False may still mean that it does. */
export function contains(live: unknown, wanted: unknown, field = ""): boolean {
  if (wanted === undefined || wanted === null || live === wanted) return true;
  if (Array.isArray(wanted)) {
    const items = (live ?? []) as unknown[];
    return items.length === wanted.length && wanted.every((item, i) => contains(items[i], item));
  }
  if (typeof wanted !== "object" || typeof live !== "object") return false;
  const amount = (value: unknown): unknown =>
    QUANTITY_MAPS.includes(field) ? (parseQuantity(value as string) ?? value) : value;
  return Object.entries(wanted).every(([name, value]) =>
    contains(amount((live as Node)?.[name]), amount(value), name),
  );
}

export function hasMoreItems(live: unknown, wanted: unknown): boolean {
  if (typeof wanted !== "object" || wanted === null) return false;
  if (Array.isArray(wanted) && Array.isArray(live) && live.length > wanted.length) return true;
  return Object.entries(wanted).some(([name, value]) =>
    hasMoreItems((live as Node)?.[name], value),
  );
}
