// What only the leader does for sandboxes.

import { ready } from "../../runtime/controller/conditions.ts";
import { reconcileKind } from "../../runtime/controller/reconciler.ts";
import type { Leader } from "../../runtime/part.ts";
import { SandboxTemplates } from "../kinds.ts";
import { runIdleTimeouts } from "./idle-timeouts.ts";
import type { PoolInputs } from "./inputs.ts";
import { runLifecycles } from "./lifecycle-controller.ts";
import { runPools } from "./pool-controller.ts";

export function leadSandboxes(leader: Leader, inputs: PoolInputs): void {
  reconcileKind(leader, SandboxTemplates, {
    reconcile: async () => ({ health: ready("Pools can use it.") }),
  });
  runPools(leader, inputs);
  runLifecycles(leader, inputs);
  runIdleTimeouts(leader, inputs);
}
