import { Ingresses } from "../kube/builtin.ts";
import type { Kind } from "../runtime/kinds/kind.ts";
import { allow, type Part, whenUsed } from "../runtime/part.ts";
import { HttpRoutes } from "../workloads/gateway-api.ts";
import { Jobs } from "../workloads/jobs.ts";
import { APPLY, workloadRules } from "../workloads/rights.ts";
import { Stacks } from "./kind.ts";

/** A workload waits for the objects of `serviceKinds` whose outputs it reads. */
export const stackPartWith = (serviceKinds: readonly Kind[]): Part => ({
  name: "stack",
  kinds: [Stacks],
  rules: () => [
    ...workloadRules(serviceKinds),
    allow(APPLY, Jobs),
    allow(APPLY, Ingresses),
    allow(APPLY, HttpRoutes),
  ],
  checkDocument: async (document) => (await import("./sources.ts")).sourceProblems(document),
  start: () => ({
    lead: (leader) =>
      whenUsed(leader, "stack", [Stacks], async (own) =>
        (await import("./controller.ts")).startStacks(own, serviceKinds),
      ),
  }),
});
