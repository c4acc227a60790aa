// Adds each sandbox that ends in a Pod to the history.
//
// The entry is made when the watch shows the Pod being deleted or made idle. That happens once, so
// a new leader makes no second entry.

import { keyOf } from "../../kube/resource.ts";
import type { Leader } from "../../runtime/part.ts";
import { ENDINGS, type PlacedSandbox, type Usage } from "../model/sandbox.ts";
import type { Services } from "../services.ts";
import { poolKeys } from "../store/pods.ts";
import { readClaim, sandboxIdOf } from "../store/record.ts";
import { isResuming } from "../store/whereabouts.ts";
import { isFinal } from "./history.ts";

/** Returns what to call before a released Pod is deleted or reset, while its agent still answers. */
export function recordEndings(
  leader: Leader,
  { store: { cache }, catalog, agents, history }: Services,
): (sandbox: PlacedSandbox, signal: AbortSignal) => Promise<void> {
  const measured = new Map<string, Usage | undefined>();

  cache.pods.subscribe((next, previous) => {
    const isOver = !next || next.metadata.deletionTimestamp || !sandboxIdOf(next);
    if (!previous || !isOver) return;
    const usage = measured.get(keyOf(previous.metadata));
    measured.delete(keyOf(previous.metadata));
    const claimed = !previous.metadata.deletionTimestamp && cache.verified(previous);
    if (!claimed || isResuming(claimed)) return;
    const { sandbox } = claimed;
    const ending =
      sandbox.ending ?? (next && readClaim(next)?.sandbox.ending) ?? ENDINGS.podDeleted;
    const standing = cache.get(sandbox.id);
    if (!isFinal(ending) || (standing && !standing.ending)) return;
    history.add(sandbox, ending, usage);
    const pool = catalog.pools.get(poolKeys(previous)[0] ?? "");
    if (pool && usage?.oomKills)
      leader.events.warning(
        pool,
        "OutOfMemory",
        `The kernel killed ${usage.oomKills} of the processes in the Pod ${previous.metadata.name}, which had reached its memory limit.`,
      );
  }, leader.signal);

  return async (sandbox, signal) => {
    const { namespace, placement, ending } = sandbox;
    const key = keyOf({ namespace, name: placement.name });
    if (measured.has(key) || !ending || !isFinal(ending)) return;
    const usage = placement.isReady ? await agents.usage(sandbox, signal) : undefined;
    if (cache.inSamePod(sandbox)) measured.set(key, usage);
  };
}
