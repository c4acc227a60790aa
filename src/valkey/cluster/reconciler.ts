// One pass over a ValkeyCluster: observe, plan on another thread, take one step.

import type { Pass } from "../../runtime/controller/controller.ts";
import type { Outcome } from "../../runtime/controller/reconciler.ts";
import { analyse } from "../analysis.ts";
import { scheduleBackup } from "../backup/schedule.ts";
import type { ValkeyContext } from "../context.ts";
import { type NodeStatus, REQUESTS } from "../fields.ts";
import { Instance } from "../instance/instance.ts";
import { nextRestoreStatus } from "../restore/gate.ts";
import type { Member } from "../servers/member.ts";
import { observe } from "../servers/observe.ts";
import type { SlotRange } from "../slots/slot-set.ts";
import { availability, conclude } from "../steps/conclude.ts";
import { configure } from "../steps/configure.ts";
import { wantedSize } from "../steps/rollout.ts";
import { newServerWouldFit } from "../steps/room.ts";
import { takeRolloutStep } from "../steps/take.ts";
import { labelRoles, nodeStatus, releaseLostPods } from "../workloads/pods.ts";
import { applyClientService } from "../workloads/services.ts";
import { presentSizes, type Sizes } from "../workloads/stateful-sets.ts";
import type { ValkeyCluster } from "./kind.ts";
import type { ClusterPlan } from "./plan.ts";
import { withFeeding } from "./replication.ts";
import type { ClusterInput } from "./step.ts";
import { ClusterSteps } from "./steps.ts";

const REST_MS = 5000;
const AFTER_STEP_MS = 100;

export async function reconcileCluster(
  context: ValkeyContext,
  object: ValkeyCluster,
  pass: Pass,
): Promise<Outcome<ValkeyCluster>> {
  const instance = new Instance(context, object, pass);
  const { spec } = instance;
  const sizes = sizesOf(instance);
  const input = inputOf(instance, context);
  const { servers, observations } = await observe(instance, context.links, sizes);
  const { members, plan } = await analyse("analyseCluster", { observations, input });
  const snapshot = { instance, servers, members };
  const steps = new ClusterSteps(snapshot);
  const step = spec.suspend ? undefined : plan.step;

  // These decide what a later pass may do, so they are stored before this one acts.
  await instance.record({
    ...statusOf(object, members, plan),
    restore: nextRestoreStatus(object, members, plan.health),
  });
  // Writers wait for a promotion, so it comes before housekeeping.
  let failure = step?.kind === "promote" ? await steps.take(step, plan.health) : undefined;

  const mayGrow = newServerWouldFit(instance, members);
  for (const [shard, own] of Map.groupBy(members, (member) => member.shard)) {
    const size = sizes.get(shard);
    if (size && mayGrow)
      sizes.set(shard, Math.max(size, wantedSize(own, input.replicas, input.durable)));
  }
  const { mayRestart, hasChanged, ...configured } = await configure(snapshot, sizes, {
    accountsFor: (accounts, member) => withFeeding(accounts, member, members),
  });
  const problems = [...configured.problems, await applyClientService(instance, instance.name)];

  const primaryOf = (shard: number) => plan.shards.find(({ index }) => index === shard)?.primary;
  if (!spec.suspend) {
    await labelRoles(instance, members, primaryOf);
    await steps.meet(plan.meetings);
    await answerRequests(instance, members, plan);
    if (step?.kind === "restart" || step?.kind === "shrink")
      failure = await takeRolloutStep(snapshot, step, mayRestart);
    else if (step && step.kind !== "promote" && !(step.kind === "move" && hasChanged))
      failure = await steps.take(step, plan.health);
    await releaseLostPods(
      instance,
      members.filter(({ shard }) => plan.covered || primaryOf(shard)),
    );
  }
  problems.push(await scheduleBackup(context, instance));
  const { health, version, requeueAfterMs } = conclude(object, members, {
    planned: failure?.state === "stalled" ? failure : plan.health,
    failure,
    problems,
    restMs: REST_MS,
  });
  const primaries = members.filter(({ pod, shard }) => plan.covered && pod === primaryOf(shard));
  return {
    health,
    status: { version },
    conditions: [availability(spec.suspend ? [] : primaries, health)],
    requeueAfterMs: step && mayRestart && !failure ? AFTER_STEP_MS : requeueAfterMs,
  };
}

function sizesOf(instance: Instance<ValkeyCluster>): Sizes {
  const { spec, status } = instance.object;
  const sizes = presentSizes(instance);
  // A shard that is leaving stays for as long as it has slots.
  const withSlots = (status?.shards ?? []).filter(({ slots }) => slots).map(({ index }) => index);
  for (const shard of [...Array(spec.shards).keys(), ...withSlots])
    sizes.set(shard, Math.max(sizes.get(shard) ?? 0, spec.replicasPerShard + 1));
  return sizes;
}

function inputOf(instance: Instance<ValkeyCluster>, { slotHolds }: ValkeyContext): ClusterInput {
  const { spec, status, metadata } = instance.object;
  const rangesOf = (shard: number): SlotRange[] =>
    (spec.slots ?? []).filter((it) => it.shard === shard).map(({ first, last }) => [first, last]);
  return {
    shards: spec.shards,
    replicas: spec.replicasPerShard,
    slots: spec.slots && Array.from({ length: spec.shards }, (_, shard) => rangesOf(shard)),
    durable: spec.storage !== undefined,
    hasDatabases: Number(spec.config?.["cluster-databases"]) > 1,
    formed: status?.formed ?? false,
    lastIds: Object.fromEntries((status?.nodes ?? []).map(({ pod, id }) => [pod, id])),
    movingTo: status?.resharding?.to,
    slotsHeld: slotHolds.values().some((uid) => uid === metadata.uid),
    acceptDataLoss: instance.request(REQUESTS.acceptDataLoss) === "true",
    handoverTo: instance.request(REQUESTS.handover),
  };
}

function statusOf({ status = {} }: ValkeyCluster, members: readonly Member[], plan: ClusterPlan) {
  const nodes = members.map((member): NodeStatus => {
    const { pod, shard, server } = member;
    const id = server?.cluster?.myself.id ?? status.nodes?.find((it) => it.pod === pod)?.id;
    const isIdle = server?.role === "primary" && server.cluster?.myself.slots.length === 0;
    return { ...nodeStatus(member), shard, id, ...(isIdle && { role: "none" }) };
  });
  // While some slots cannot be seen, a shard with no primary is shown with those that it last had.
  const shards = plan.shards.map((shard) => {
    const last = status.shards?.find(({ index }) => index === shard.index)?.slots ?? "";
    return plan.covered || shard.primary ? shard : { ...shard, slots: last };
  });
  const { step, covered, slotsToMove: remaining } = plan;
  const to =
    step?.kind === "move"
      ? members.find(({ pod }) => pod === step.to)?.shard
      : status.resharding?.to;
  const total = Math.max(remaining, status.resharding?.total ?? 0);
  const isOver = to === undefined || plan.health.state === "ready";
  const progress = isOver ? undefined : { total, remaining, to };
  return {
    nodes,
    shards,
    formed: status.formed || covered,
    resharding: covered ? progress : status.resharding,
  };
}

async function answerRequests(
  instance: Instance<ValkeyCluster>,
  members: readonly Member[],
  plan: ClusterPlan,
): Promise<void> {
  // Consent is for one loss, and must not lie in wait for the next.
  if (plan.covered) await instance.clearRequest(REQUESTS.acceptDataLoss);
  const to = instance.request(REQUESTS.handover);
  const isDone = plan.shards.some(({ primary }) => primary === to);
  const isBusy = plan.health.state === "reconciling" && members.some(({ pod }) => pod === to);
  if (to === undefined || (isBusy && !isDone)) return;
  if (!isDone) instance.warn("HandoverRefused", `${to} is not a replica in sync.`);
  await instance.clearRequest(REQUESTS.handover);
}
