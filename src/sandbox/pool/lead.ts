// What only the leader does for sandboxes.

import { hasExpired, type SandboxKey, SandboxKeys, tenantKeyOf } from "../../http/keys/kind.ts";
import { ready, resting } from "../../runtime/controller/conditions.ts";
import { type Outcome, reconcileKind } from "../../runtime/controller/reconciler.ts";
import type { Leader } from "../../runtime/part.ts";
import { SandboxTemplates } from "../kinds.ts";
import type { Services } from "../services.ts";
import { runOffloads } from "../snapshot/offload-controller.ts";
import { runSnapshots } from "../snapshot/snapshot-controller.ts";
import { runSweeps } from "../snapshot/sweep.ts";
import { runBuilds } from "../template/build-controller.ts";
import { runIdleTimeouts } from "./idle-timeouts.ts";
import { runLifecycles } from "./lifecycle-controller.ts";
import { runPools } from "./pool-controller.ts";

const ASK_ROUTERS_MS = 200;

export function leadSandboxes(leader: Leader, inputs: Services): void {
  reconcileKind(leader, SandboxTemplates, {
    reconcile: async () => ({ health: ready("Pools can use it.") }),
  });
  reconcileKind(leader, SandboxKeys, {
    reconcile: async (key) => outcomeOfKey(key, leader.clock.now()),
  });
  runPools(leader, inputs);
  runLifecycles(leader, inputs);
  runIdleTimeouts(leader, inputs);
  runOffloads(leader, inputs);
  runSnapshots(leader, inputs);
  runBuilds(leader, inputs);
  if (inputs.storage.objects) void runSweeps(leader, inputs.storage.objects, inputs.history);
  if (inputs.settings.routers.length > 0) wakeForRouters(leader, inputs);
}

function outcomeOfKey(key: SandboxKey, now: number): Outcome<SandboxKey> {
  const tenant = tenantKeyOf(key);
  if (hasExpired(tenant, now)) return { health: resting("Expired", "It opens nothing any more.") };
  const requeueAfterMs = Date.parse(tenant.expiresAt ?? "") - now || undefined;
  return { health: ready(`The key ${tenant.id} opens this namespace.`), requeueAfterMs };
}

/** A router with read-only rights can hold a request, and cannot resume its sandbox. */
function wakeForRouters({ clock, signal }: Leader, { store, pauses }: Services): void {
  clock.every(ASK_ROUTERS_MS, signal, async () => {
    if (store.routes.hasSleepers)
      for (const id of await store.routes.remote.waking()) pauses.wake(id);
  });
}
