// What `up` and `destroy` would do, worked out from reads and dry runs.
import { Deployments, Ingresses, type Secret, Secrets } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Draft, KubeObject } from "../kube/resource.ts";
import { hasStatus } from "../kube/transport.ts";
import { isOwnedBy, type Owner, ownerReference } from "../runtime/ownership/marks.ts";
import { HttpRoutes } from "../workloads/gateway-api.ts";
import { Jobs } from "../workloads/jobs.ts";
import { Observed, workloadOf } from "../workloads/observed.ts";
import { render } from "../workloads/render/render.ts";
import { WORKLOAD_KINDS } from "../workloads/rollout/caches.ts";
import {
  changesOf,
  changesOfDestroy,
  forecastOf,
  type PlannedChange,
} from "../workloads/rollout/changes.ts";
import { secretNamesOf } from "../workloads/spec/references.ts";
import { type Stack, Stacks } from "./kind.ts";

/** With no client, the plan is for an empty namespace. */
export async function previewUp(
  kube: KubeClient | undefined,
  { metadata, spec }: Draft<Stack> & { metadata: { namespace: string } },
  live: Stack | undefined,
  /** A Secret that `up` would write along with the Stack. */
  values?: Draft<Secret>,
): Promise<PlannedChange[]> {
  const { namespace } = metadata;
  const owner = { kind: Stacks.kind, metadata };
  const { own, others } = kube ? await survey(kube, owner) : { own: [], others: [] };
  if (spec.suspend) return changesOfDown(new Observed(own));
  const referenced = new Set(secretNamesOf(spec.workloads));
  const secrets = new Map<string, Secret>();
  for (const { kind, metadata: ref } of [...own, ...others]) {
    const isNeeded = referenced.has(ref.name) || own.some((it) => it.metadata === ref);
    const secret = kind === Secrets.kind && isNeeded && (await kube?.get(Secrets, ref));
    if (secret) secrets.set(ref.name, secret);
  }
  if (values) secrets.set(values.metadata.name, values as Secret);
  const whole = own.map((it) => (it.kind === Secrets.kind && secrets.get(it.metadata.name)) || it);
  const seen = new Observed(whole, [], secrets);
  const location = { owner, namespace, ownerReferences: live && [ownerReference(live)] };
  const rendered = render(spec, location, seen).map((it) => (kube ? it : { ...it, waits: [] }));
  const forecast = kube && (await forecastOf(kube, rendered, seen, owner));
  return changesOf(rendered, seen, { owner, strangers: new Observed(others), forecast });
}

export async function previewDestroy(kube: KubeClient, stack: Stack): Promise<PlannedChange[]> {
  const { own } = await survey(kube, stack);
  return changesOfDestroy(new Observed(own), stack, stack.spec.workloads, stack.spec.volumes);
}

function changesOfDown(seen: Observed): PlannedChange[] {
  return seen
    .all(Deployments)
    .filter(({ spec }) => spec?.replicas !== 0)
    .map(({ kind, metadata: { name } }) => ({
      workload: name,
      operation: "update",
      kind,
      name,
      impact: "interrupts-service",
      detail: "stops, because suspend is true",
      dependsOn: [],
    }));
}

async function survey(
  kube: KubeClient,
  owner: Owner,
): Promise<Record<"own" | "others", KubeObject[]>> {
  const { namespace } = owner.metadata;
  const lists = [...WORKLOAD_KINDS, Jobs, Ingresses, HttpRoutes].map((resource) =>
    kube
      .list<KubeObject>(resource, { namespace, metadataOnly: resource === Secrets })
      .catch((error) =>
        resource === HttpRoutes && hasStatus(error, 404) ? [] : Promise.reject(error),
      ),
  );
  const { own = [], others = [] } = Object.groupBy((await Promise.all(lists)).flat(), (object) =>
    isOwnedBy(object, owner) && workloadOf(object) ? "own" : "others",
  );
  return { own, others };
}
