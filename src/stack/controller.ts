// Runs each Stack's workloads in its own namespace.

import { Deployments, Ingresses, Secrets } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import { discover } from "../kube/discovery.ts";
import { fullNameOf, keyOf, type Resource } from "../kube/resource.ts";
import { lruMap } from "../lib/lru.ts";
import type { Pass } from "../runtime/controller/controller.ts";
import { isOrphaning } from "../runtime/controller/finalizers.ts";
import { type Outcome, reconcileKind } from "../runtime/controller/reconciler.ts";
import type { Kind } from "../runtime/kinds/kind.ts";
import { ownerKeys, ownerReference } from "../runtime/ownership/marks.ts";
import type { Leader } from "../runtime/part.ts";
import { HttpRoutes } from "../workloads/gateway-api.ts";
import { Jobs } from "../workloads/jobs.ts";
import { RenderMemo } from "../workloads/render/memo.ts";
import { render } from "../workloads/render/render.ts";
import { WorkloadCaches, workloadSelector } from "../workloads/rollout/caches.ts";
import { bringDown, bringUp, type RolloutTarget, tearDown } from "../workloads/rollout/converge.ts";
import { ExternalReader } from "../workloads/rollout/externals.ts";
import { readyCount } from "../workloads/rollout/summary.ts";
import { secretNamesOf } from "../workloads/spec/references.ts";
import { stackRegistry } from "../workloads/spec/schema.ts";
import { type Stack, Stacks } from "./kind.ts";

export function startStacks(leader: Leader, serviceKinds: readonly Kind[]): void {
  const readersOf = leader.watch(Stacks).index(secretKeysOf, leader.signal);
  const externals = new ExternalReader(leader, serviceKinds, (secret) => {
    for (const { metadata } of readersOf(keyOf(secret))) controller.enqueue(keyOf(metadata));
  });
  const watch = (resource: Resource) =>
    leader.watch(
      resource,
      resource === Secrets ? { metadataOnly: true } : { labelSelector: workloadSelector(resource) },
    );
  const workloadCaches = new WorkloadCaches(watch, leader.signal);
  workloadCaches.add(Ingresses);
  workloadCaches.add(Jobs);
  const memo = new RenderMemo();
  let hasLookedForRoutes = false;

  /** The Gateway API is optional, and may be installed at any time. */
  async function targetOf(stack: Stack, kube: KubeClient): Promise<RolloutTarget> {
    if (
      !workloadCaches.has(HttpRoutes) &&
      (!hasLookedForRoutes || stack.spec.networking?.gateway)
    ) {
      const served = (await discover(kube)).resources.map(fullNameOf);
      hasLookedForRoutes = true;
      if (served.includes(fullNameOf(HttpRoutes)) && !workloadCaches.has(HttpRoutes))
        controller.follow(workloadCaches.add(HttpRoutes), ownerKeys(Stacks.kind));
    }
    const { namespace } = stack.metadata;
    return {
      workloadCaches,
      kube,
      owner: stack,
      namespace,
      ownerReferences: [ownerReference(stack)],
    };
  }

  async function reconcile(stack: Stack, { kube }: Pass): Promise<Outcome<Stack>> {
    const { spec, metadata } = stack;
    const target = await targetOf(stack, kube);
    const read = () => externals.read(kube, metadata.namespace, spec.workloads);
    const version = `${metadata.uid} ${metadata.generation}`;
    const renderer: typeof render = (workloadSet, location, seen) =>
      memo.get(keyOf(metadata), version, seen, () => render(workloadSet, location, seen));
    const { workloads, ...outcome } = spec.suspend
      ? await bringDown(target, spec.workloads)
      : await bringUp(target, spec, await read(), renderer);
    return { ...outcome, status: { workloads, readyWorkloads: readyCount(workloads) } };
  }

  async function finalize(stack: Stack, { kube }: Pass): Promise<Outcome<Stack> | "done"> {
    const target = await targetOf(stack, kube);
    const seen = workloadCaches.cached(target);
    if (isOrphaning(stack, [...seen.all(Deployments), ...seen.all(Jobs)])) return "done";
    return tearDown(target, stack.spec.workloads, stack.spec.volumes);
  }

  const controller = reconcileKind(leader, Stacks, {
    needs: workloadCaches.informers,
    workers: 8,
    reconcile,
    finalize,
    forget: (key) => memo.forget(key),
  });
  for (const informer of workloadCaches.informers)
    controller.follow(informer, ownerKeys(Stacks.kind));
}

/** By UID and generation: the index asks again, twice, at each change of a status. */
const secretNames = lruMap<string[]>(1000);

function secretKeysOf({ metadata: { namespace, uid, generation }, spec }: Stack): string[] {
  const version = `${uid} ${generation}`;
  const names =
    secretNames.get(version) ?? secretNamesOf(stackRegistry.safeParse(spec.workloads).data ?? {});
  secretNames.set(version, names);
  return names.map((name) => keyOf({ namespace, name }));
}
