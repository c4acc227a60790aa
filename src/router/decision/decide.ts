// The one decision behind every request, for ExtProc and the gateway alike.
//
// It is pure and reads only this thread's memory. It fails closed: a table that has not been
// confirmed lately refuses everything, since a Pod's IP may have passed to another tenant.
// Credentials are judged before the sandbox's phase, so a refusal tells a stranger nothing about a
// sandbox.

import { AGENT_PORT, INTERPRETER_PORT } from "../../agent/contract.ts";
import { NOT_IPV4 } from "../table/ipv4.ts";
import type { RouteEntry, RouteTable } from "../table/route-table.ts";
import { sandboxIdAge } from "../table/sandbox-id.ts";
import { EVERY_NAMESPACE, type Keyring, matchesSecret } from "./keyring.ts";
import { notFound, notRunning, type Rejection, rejection } from "./rejection.ts";
import {
  ACCESS_TOKEN,
  API_KEY,
  E2B_API_KEY,
  PATH,
  type RequestHead,
  TRAFFIC_TOKEN,
} from "./request-head.ts";
import { findSigned } from "./signed-url.ts";
import { findTarget, NO_TARGET, type Target } from "./target.ts";

export const MAX_PATH_LENGTH = 64 * 1024;
/** How old an id may be, either way for clocks that differ, and still be on its way here. */
const YOUNG_MS = 30_000;

const PORT_VARIABLE = /\$\{PORT\}/g;

// An allow-list, matched before any decoding: no spelling of a control path can pass.
const AGENT_PATHS =
  /^\/(?:health|files|envs|metrics|(?:process\.Process|filesystem\.Filesystem)\/[A-Za-z]+)(?:\?|$)/;
// The agent checks the signature itself.
const OPEN_AGENT_PATHS = /^\/(?:health(?:\?|$)|files\?(?:[^#]*&)?signature=[^&#])/;

export interface View {
  readonly table: RouteTable;
  readonly keys: Keyring;
  /** From `bareDomain`. */
  readonly domain: string;
  /** When the table stops counting as the truth, in epoch milliseconds. */
  readonly freshUntil: number;
}

export interface Forward {
  readonly kind: "forward";
  readonly sandbox: RouteEntry;
  readonly target: Target;
  /** The headers to take out, as bits numbered like `HEADER_NAMES`. */
  readonly remove: number;
  /** Whether to set `X-Access-Token` to the sandbox's token. */
  readonly addToken: boolean;
  /** The API key, if the request came with no token either. */
  readonly key: string | undefined;
  /** The Host header to send in place of the client's. */
  readonly host: string | undefined;
  readonly tls: boolean;
}

/** The informer may be about to bring this sandbox: ask again shortly. */
export interface Wait {
  readonly kind: "wait";
  readonly otherwise: Rejection;
  /** The id of a paused sandbox that this request resumes, which takes longer. */
  readonly wakes?: string;
}

export type Decision = Forward | Rejection;

/** Balancers check `/`, and want 200. */
const HEALTHY: Rejection = {
  kind: "refuse",
  status: 200,
  body: JSON.stringify({ message: NO_TARGET }),
};
const STALE = rejection(503, "The router has no current view of the cluster");
const PATH_TOO_LONG = rejection(414, `The path is longer than ${MAX_PATH_LENGTH} bytes`);
const CONTROL_PATH = rejection(403, "This path of the agent's port is not open to clients");
const PRIVATE_PORT = rejection(
  403,
  "This sandbox is private: send its token in e2b-traffic-access-token",
);
export const UNAUTHORIZED = rejection(
  401,
  "Send a valid key in agentbox-api-key, or the sandbox's token",
);

export function decide(head: RequestHead, view: View, now: number): Decision | Wait {
  if (head.repeated) return rejection(400, `The header ${head.repeated} was sent more than once`);
  const target = findTarget(head, view.domain);
  if (typeof target !== "string") return decideFor(head, target, view, now);
  if (target !== NO_TARGET) return rejection(400, target);
  const path = head.values[PATH] ?? "";
  if (path === "/") return HEALTHY;
  const signed = findSigned(path, view.table, now) ?? rejection(400, NO_TARGET);
  return "kind" in signed ? signed : decideFor(head, signed, view, now);
}

function decideFor(head: RequestHead, target: Target, view: View, now: number): Decision | Wait {
  if (target.path.length > MAX_PATH_LENGTH) return PATH_TOO_LONG;
  if (now > view.freshUntil) return STALE;
  if (target.port === AGENT_PORT && !AGENT_PATHS.test(target.path)) return CONTROL_PATH;

  const sandbox = view.table.find(target.id);
  if (!sandbox) return decideUnknown(head, target, view, now);
  const decision = authorize(head, target, sandbox, view.keys);
  const hasAddress = sandbox.ipv4 !== NOT_IPV4 || sandbox.ip !== "";
  if (decision.kind === "refuse" || (sandbox.phase === "running" && hasAddress)) return decision;
  if (sandbox.phase === "stopping" || sandbox.phase === "idle")
    return notRunning(target, view.table.failureOf(target.id));
  if (sandbox.phase === "paused" || sandbox.phase === "asleep") return decidePaused(head, decision);
  return { kind: "wait", otherwise: rejection(502, "The sandbox is not running yet", target) };
}

/** Even one that does not wake is waited for: another replica may have resumed it a moment ago. */
function decidePaused({ values }: RequestHead, { sandbox, target, addToken }: Forward): Wait {
  const isVouchedFor =
    addToken || sandbox.access === "public" || matchesSecret(values[ACCESS_TOKEN], sandbox.token);
  // Asking whether it runs must not make it run, nor may a signature that nobody has checked.
  const isUse = target.port !== AGENT_PORT || (isVouchedFor && !target.path.startsWith("/health"));
  if (sandbox.phase === "paused" || !isUse)
    return { kind: "wait", otherwise: rejection(502, "The sandbox is paused", target) };
  const message = "The sandbox is paused, and did not resume in time. Resume it to learn why";
  return { kind: "wait", otherwise: rejection(503, message, target), wakes: sandbox.id };
}

function authorize(
  head: RequestHead,
  target: Target,
  sandbox: RouteEntry,
  keys: Keyring,
): Decision {
  const { values } = head;
  const toAgent = target.port === AGENT_PORT;
  const key = values[API_KEY];
  const scope = key === undefined ? undefined : keys.scopeOf(key);
  const byKey = scope !== undefined && (scope === EVERY_NAMESPACE || scope === sandbox.namespace);
  const byToken = matchesSecret(values[ACCESS_TOKEN], sandbox.token);

  if (!byKey && !byToken) {
    const denied = denial(head, target, sandbox, scope);
    if (denied) return denied;
  }

  let remove = 0;
  if (key !== undefined) remove |= 1 << API_KEY;
  if (values[TRAFFIC_TOKEN] !== undefined) remove |= 1 << TRAFFIC_TOKEN;
  // Programs in a sandbox use these two names as well, so only our own secrets are taken out.
  const wantsToken = toAgent || target.port === INTERPRETER_PORT;
  if (byToken && !wantsToken) remove |= 1 << ACCESS_TOKEN;
  const e2bKey = values[E2B_API_KEY];
  if (e2bKey !== undefined && keys.scopeOf(e2bKey) !== undefined) remove |= 1 << E2B_API_KEY;
  const addToken = wantsToken && !byToken && byKey && sandbox.token !== "";
  const ingress = toAgent ? undefined : sandbox.ingress;
  return {
    kind: "forward",
    sandbox,
    target,
    remove,
    addToken,
    key: byKey && !byToken ? key : undefined,
    host: ingress?.host?.replaceAll(PORT_VARIABLE, String(target.port)),
    tls: ingress?.httpsPorts?.includes(target.port) ?? false,
  };
}

/** For a request that has neither a key to this sandbox nor its token. */
function denial({ values }: RequestHead, target: Target, sandbox: RouteEntry, scope?: string) {
  const toAgent = target.port === AGENT_PORT;
  if (!toAgent && matchesSecret(values[TRAFFIC_TOKEN], sandbox.trafficToken)) return undefined;
  if (scope !== undefined) return notFound(target);
  const isOpen = toAgent ? OPEN_AGENT_PATHS.test(target.path) : sandbox.access === "public";
  if (values[API_KEY] !== undefined) return UNAUTHORIZED;
  if (isOpen) return undefined;
  return target.e2b && !toAgent ? PRIVATE_PORT : UNAUTHORIZED;
}

function decideUnknown(
  head: RequestHead,
  target: Target,
  view: View,
  now: number,
): Rejection | Wait {
  const key = head.values[API_KEY];
  const hasKey = key !== undefined && view.keys.scopeOf(key) !== undefined;
  // With no sandbox there is nothing to check a token against.
  const hasToken = (head.values[ACCESS_TOKEN] ?? head.values[TRAFFIC_TOKEN]) !== undefined;
  if (key !== undefined && !hasKey && !hasToken) return UNAUTHORIZED;
  if (isExpected(target.id, view.table, now)) {
    const message = "The sandbox has not reached this router yet. Try again";
    return { kind: "wait", otherwise: rejection(503, message, target) };
  }
  return hasKey || hasToken || target.e2b
    ? notFound(target, view.table.failureOf(target.id))
    : UNAUTHORIZED;
}

function isExpected(id: string, table: RouteTable, now: number): boolean {
  if (table.hasEnded(id)) return false;
  return table.isPushed(id) || Math.abs(sandboxIdAge(id, now) ?? YOUNG_MS) < YOUNG_MS;
}
