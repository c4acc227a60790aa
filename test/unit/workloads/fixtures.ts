import { Observed } from "../../../src/workloads/observed.ts";
import { render } from "../../../src/workloads/render/render.ts";
import { planUp } from "../../../src/workloads/rollout/plan.ts";
import { registryOf } from "../../support/workloads.ts";

export const owner = { kind: "Stack", metadata: { namespace: "ns", name: "shop" } };
export const rendered = (workloads, seen = new Observed(), more = {}) =>
  render({ workloads: registryOf(workloads), ...more }, { owner, namespace: "ns" }, seen);
export const deploymentOf = (item) => item.runtime.at(-1).draft;

/** The cluster once these workloads have rolled out. */
export function running(workloads, secrets = new Map()) {
  const items = rendered(workloads, new Observed([], [], secrets));
  const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1 };
  const objects = items
    .flatMap((it) => [...it.supporting, ...it.runtime])
    .map(({ resource, draft }) => ({
      ...structuredClone(draft),
      kind: resource.kind,
      metadata: { ...draft.metadata, generation: 1 },
      status: { ...status },
    }));
  const pods = items.map((it) => ({
    ...deploymentOf(it).spec.template,
    status: { conditions: [{ type: "Ready", status: "True" }] },
  }));
  return { objects, pods };
}

export function plan(workloads, { objects = [], pods = [] } = {}) {
  const seen = new Observed(objects, pods);
  const { steps, prune } = planUp(rendered(workloads, seen), seen);
  const started = steps.filter(({ apply }) =>
    apply.some((it) => ["Deployment", "Job"].includes(it.resource.kind)),
  );
  return {
    started: started.map(({ status }) => status.id),
    statuses: steps.map(({ status }) => status),
    pruned: prune.map(({ kind, metadata }) => `${kind}/${metadata.name}`),
  };
}
