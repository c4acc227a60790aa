// Given one URL for all sandboxes, E2B's SDKs build signed file URLs that name none.
//
// The signature is a digest of the sandbox's token, so trying each token finds it. Anyone can send
// such a URL, so a thread spends a bounded share of its time on them. The agent checks it again.

import { AGENT_PORT, signatureOf } from "../../agent/contract.ts";
import type { RouteTable } from "../table/route-table.ts";
import { type Rejection, rejection } from "./rejection.ts";
import type { Target } from "./target.ts";

/** About a tenth of a thread. */
export const TRIES_PER_SECOND = 50_000;
const SIGNED_PATH = /^\/files\?(?:[^#]*&)?signature=[^&#]/;
/** Bytes of a query that cost about as much as one more try. */
const TRY_BYTES = 256;

const UNKNOWN = rejection(401, "The URL's signature is of no sandbox that runs");
const BUSY = rejection(
  429,
  "Too many signed URLs name no sandbox. Try again, or use the host 49983-<id>.<domain>",
);

const spent = new WeakMap<RouteTable, { second: number; tries: number }>();

/** Undefined unless `path` is such a URL's. */
export function findSigned(
  path: string,
  table: RouteTable,
  now: number,
): Target | Rejection | undefined {
  if (!SIGNED_PATH.test(path)) return undefined;
  const second = Math.floor(now / 1000);
  const last = spent.get(table);
  const budget = last?.second === second ? last : { second, tries: 0 };
  spent.set(table, budget);
  const query = new URLSearchParams(path.slice(path.indexOf("?")));
  const signature = query.get("signature")?.replaceAll(" ", "+");
  for (const { id, token } of table.sandboxes()) {
    budget.tries += Math.ceil(path.length / TRY_BYTES);
    if (budget.tries > TRIES_PER_SECOND) return BUSY;
    if (
      token &&
      (["read", "write"] as const).some((it) => signatureOf(query, it, token) === signature)
    )
      return { id, port: AGENT_PORT, path, e2b: true, prefix: "" };
  }
  return UNKNOWN;
}
