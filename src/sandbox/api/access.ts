// What a caller may see. Another tenant's things look exactly like things that do not exist.
import { dnsLabel } from "../../runtime/kinds/names.ts";
import type { Caller } from "../keys/key-store.ts";
import type { SandboxPool } from "../kinds.ts";
import { Refusal } from "../refusal.ts";
import type { SignedSandbox } from "../registry.ts";
import type { Sandbox } from "../sandbox.ts";
import type { Api, Call } from "./route.ts";

const RECHECK_MS = 1000;

export function maySee(caller: Caller, namespace: string): boolean {
  return caller.role === "admin" || caller.namespace === namespace;
}

/** A tenant's own; for the admin the one asked for, or `default`. */
export function namespaceFor(caller: Caller, asked: string | undefined): string {
  if (caller.role === "admin") return asked ?? "default";
  if (asked === undefined || asked === caller.namespace) return caller.namespace;
  throw new Refusal(403, "NOT_ALLOWED", `This key opens only the namespace ${caller.namespace}.`);
}

/** A pool or template that was applied a moment ago may not be in the cache yet. */
export async function poolFor(
  { pools, templates, context: { kube } }: Api,
  namespace: string,
  name: string,
): Promise<SandboxPool> {
  const mayExist = dnsLabel.safeParse(namespace).success && dnsLabel.safeParse(name).success;
  const pool = mayExist ? await pools.getOrFetch(kube, { namespace, name }) : undefined;
  if (pool?.spec.templateName) await templates.getOrFetch(kube, { name: pool.spec.templateName });
  if (pool) return pool;
  const names = pools
    .list()
    .filter(({ metadata }) => metadata.namespace === namespace)
    .map(({ metadata }) => metadata.name);
  const hint =
    names.length > 0 ? `It has: ${names.sort().slice(0, 10).join(", ")}.` : "It has none yet.";
  throw new Refusal(
    404,
    "POOL_NOT_FOUND",
    `The namespace ${namespace} has no SandboxPool "${name}". ${hint}`,
  );
}

/** The sandbox in the path, also if it ended lately. */
export async function knownSandbox({ api, caller, name }: Call): Promise<Sandbox | undefined> {
  const sandbox = (await api.registry.find(name)) ?? api.registry.ended(name);
  return sandbox && maySee(caller, sandbox.namespace) ? sandbox : undefined;
}

/** The sandbox in the path, unless it has ended. */
export async function liveSandbox(call: Call): Promise<SignedSandbox> {
  const known = await knownSandbox(call);
  const live = known && !known.ending && call.api.registry.get(known.id);
  if (!live) throw notFound(call.name, known);
  return live;
}

export async function runningSandbox(call: Call): Promise<SignedSandbox> {
  const sandbox = await liveSandbox(call);
  if (sandbox.phase !== "running")
    throw new Refusal(409, "NOT_RUNNING", `The sandbox is ${sandbox.phase}.`);
  return sandbox;
}

export function notFound(id: string, ended?: Sandbox): Refusal {
  const why = ended?.ending
    ? ` It has ended (${ended.ending.reason}). ${ended.ending.message}`
    : "";
  return new Refusal(
    404,
    "SANDBOX_NOT_FOUND",
    `The sandbox ${id.slice(0, 64)} was not found.${why}`,
  );
}

/**
 * For a call that stays open. It keeps the sandbox busy, and its signal aborts once the key is
 * revoked or the sandbox ends, so that it never reaches the Pod's next occupant.
 */
export function openSession(
  { api, keyHash }: Call,
  sandbox: Sandbox,
  outer: AbortSignal,
): AbortController {
  const session = new AbortController();
  const busy = api.activity.hold(sandbox.id);
  const until = { signal: session.signal };
  const check = (): void => {
    if (outer.aborted) session.abort(outer.reason);
    else if (!api.keys.callerOf(keyHash))
      session.abort(new Refusal(401, "UNAUTHENTICATED", "The key was revoked."));
    else if (api.registry.get(sandbox.id)?.phase !== "running")
      session.abort(notFound(sandbox.id, api.registry.get(sandbox.id)));
  };
  const timer = setInterval(check, RECHECK_MS);
  session.signal.addEventListener("abort", () => {
    clearInterval(timer);
    busy[Symbol.dispose]();
  });
  outer.addEventListener("abort", check, until);
  api.registry.pods.subscribe(
    (next, previous) => (next ?? previous)?.metadata.uid === sandbox.pod.metadata.uid && check(),
    session.signal,
  );
  return session;
}
