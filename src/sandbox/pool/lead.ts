// What only the leader does for sandboxes.
import { ready } from "../../runtime/controller/conditions.ts";
import { reconcileKind } from "../../runtime/controller/reconciler.ts";
import type { Leader } from "../../runtime/part.ts";
import { SandboxTemplates } from "../kinds.ts";
import type { Services } from "../services.ts";
import { runIdleTimeouts } from "./idle-timeouts.ts";
import { runLifecycles } from "./lifecycle-controller.ts";
import { runPools } from "./pool-controller.ts";

export function lead(leader: Leader, services: Services): void {
  reconcileKind(leader, SandboxTemplates, {
    reconcile: async () => ({ health: ready("Pools can use it.") }),
  });
  runPools(leader, services);
  runLifecycles(leader, services);
  void runIdleTimeouts(leader, services);
}
