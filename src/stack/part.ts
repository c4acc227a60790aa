import { Ingresses } from "../kube/builtin.ts";
import { allow, type Part, whenUsed } from "../runtime/part.ts";
import { HttpRoutes } from "../workloads/gateway-api.ts";
import { APPLY, workloadRules } from "../workloads/rights.ts";
import { Stacks } from "./kind.ts";

export const stackPart: Part = {
  name: "stack",
  kinds: [Stacks],
  rules: () => [...workloadRules(), allow(APPLY, Ingresses), allow(APPLY, HttpRoutes)],
  checkDocument: async (document) => (await import("./sources.ts")).sourceProblems(document),
  start: () => ({
    lead: (leader) =>
      whenUsed(leader, [Stacks], async () => (await import("./controller.ts")).startStacks(leader)),
  }),
};
