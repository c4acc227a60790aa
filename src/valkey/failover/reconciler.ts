// One pass over a ValkeyFailover: observe, plan, change the primary if that is due, then housekeeping.
//
// The chosen primary is stored in the status, by a conditional write, before any server is told.
// So a davit that dies halfway, or one that has lost the Lease, cannot make a second primary.

import { type Health, reconciling } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { attempt } from "../../runtime/controller/outcomes.ts";
import type { Outcome } from "../../runtime/controller/reconciler.ts";
import { analyse } from "../analysis.ts";
import { scheduleBackup } from "../backup/schedule.ts";
import type { ValkeyContext } from "../context.ts";
import { REQUESTS } from "../fields.ts";
import { Instance } from "../instance/instance.ts";
import { clientServiceName, POD_NAME_LABEL, ROLE_LABEL } from "../instance/layout.ts";
import { nextRestoreStatus } from "../restore/gate.ts";
import type { Member } from "../servers/member.ts";
import type { Snapshot } from "../servers/observe.ts";
import { observe } from "../servers/observe.ts";
import { availability, conclude } from "../steps/conclude.ts";
import { configure } from "../steps/configure.ts";
import { wantedSize } from "../steps/rollout.ts";
import { newServerWouldFit } from "../steps/room.ts";
import { takeRolloutStep, tryStep } from "../steps/take.ts";
import { labelRoles, nodeStatus, releaseLostPods } from "../workloads/pods.ts";
import { applyClientService } from "../workloads/services.ts";
import { presentSizes } from "../workloads/stateful-sets.ts";
import { notePrimary, releaseClaims } from "../workloads/volumes.ts";
import { busySeconds } from "./busy.ts";
import { Fence } from "./fence.ts";
import type { ValkeyFailover } from "./kind.ts";
import { downAfterSeconds, type Monitor } from "./monitor.ts";
import { findMonitor, releaseExternal, updateMonitors } from "./monitors.ts";
import { type FailoverPlan, planFailover } from "./plan.ts";
import { attachReplicas, changeRoles, disconnectClients } from "./steps.ts";

const WITHOUT_PRIMARY_MS = 100;
const RELEASE_PATIENCE_MS = 60_000;

interface Planned extends Snapshot<ValkeyFailover> {
  readonly plan: FailoverPlan;
  readonly monitor: Monitor;
}

export async function reconcileFailover(
  context: ValkeyContext,
  object: ValkeyFailover,
  pass: Pass,
): Promise<Outcome<ValkeyFailover>> {
  const instance = new Instance(context, object, pass);
  const { spec } = instance;
  const size = Math.max(presentSizes(instance).get(0) ?? 0, spec.replicas + 1);
  const { servers, observations } = await observe(instance, context.links, new Map([[0, size]]));
  const members = await analyse("analyseMembers", observations);
  const { monitor, problem } = await findMonitor(instance, context.links, servers.login);
  const durable = spec.storage !== undefined;
  const plan = planFailover(members, {
    record: object.status?.primary,
    monitorView: await monitor.observe(members),
    patienceSeconds: monitor.patienceSeconds,
    busySeconds: await busySeconds(object, members),
    replicas: spec.replicas,
    durable,
    acceptDataLoss: instance.request(REQUESTS.acceptDataLoss) === "true",
    handoverTo: instance.request(REQUESTS.handover),
    now: Math.floor(context.leader.clock.now() / 1000),
  });
  const planned = { instance, servers, members, plan, monitor };

  if (spec.suspend) await monitor.release();
  const urgent = spec.suspend
    ? undefined
    : await changePrimary(planned, new Fence(planned, context.links));
  if (urgent?.hasChangedRoles) return { health: plan.health, requeueAfterMs: 0 };

  const wanted = newServerWouldFit(instance, members)
    ? Math.max(size, wantedSize(members, spec.replicas, durable))
    : size;
  const isStandalone = wanted === 1 && members.length === 1;
  await instance.record({ restore: nextRestoreStatus(object, members, plan.health) });
  const ofMonitors = await updateMonitors(instance);
  const { mayRestart, problems } = await configure(planned, new Map([[0, wanted]]), {
    files: { ...monitor.extras.files, standalone: isStandalone ? "yes" : undefined },
    connection: {
      ...monitor.extras.connection,
      "read-only-host": instance.host(`${instance.name}-ro`),
    },
  });
  const readers = { [ROLE_LABEL]: isStandalone ? "primary" : "replica" };
  const ofReaders = await applyClientService(instance, `${instance.name}-ro`, readers);
  const { step } = plan;
  const isRollout = !spec.suspend && (step?.kind === "restart" || step?.kind === "shrink");
  const failure = isRollout ? await takeRolloutStep(planned, step, mayRestart) : urgent?.failure;
  const unwatched = spec.suspend ? undefined : await followPrimary(planned);
  const ofBackups = await scheduleBackup(context, instance);

  const { health, version, requeueAfterMs } = conclude(object, members, {
    planned: plan.health.state === "ready" ? (unwatched ?? plan.health) : plan.health,
    failure,
    problems: [...problems, ...ofMonitors, problem, urgent?.problem, ofReaders, ofBackups],
    restMs: spec.replicas > 0 ? Math.min(2000, downAfterSeconds(object) * 250) : 5000,
  });
  return {
    health,
    status: { version, policy: monitor.policy, nodes: members.map(nodeStatus) },
    conditions: [availability([spec.suspend ? undefined : plan.primary], health)],
    requeueAfterMs: plan.isUrgent && !spec.suspend ? WITHOUT_PRIMARY_MS : requeueAfterMs,
  };
}

/** What writers are waiting for. Once the roles have changed, the snapshot is out of date. */
async function changePrimary(
  planned: Planned,
  fence: Fence,
): Promise<{
  problem: Health | undefined;
  failure?: Health | undefined;
  hasChangedRoles?: boolean;
}> {
  const { instance, members, plan, monitor } = planned;
  const { record, primary, step } = plan;
  const before = instance.object.status?.primary;
  await instance.record({ primary: record });
  const isReplaced = step?.kind === "promote" || record?.pod !== before?.pod;
  const deposed = members.find(({ pod, server }) => isReplaced && pod === before?.pod && !server);
  if (deposed?.running) {
    fence.close(deposed);
    const message = `${deposed.pod} is replaced while it may still be running. The writes that only it has taken will be lost.`;
    if (!before?.next) instance.warn("PrimaryDeposed", message);
  }
  if (primary && members.length > 1) fence.prepare(primary);
  // With a successor chosen, the record's epoch is the successor's.
  if (primary && record && !record.next) await monitor.announce(primary, record.epoch);
  // It selects one Pod by name, so there can never be two primaries behind it.
  const selector = { [POD_NAME_LABEL]: record ? record.pod || "none" : `${instance.name}-0` };
  const problem = await applyClientService(instance, clientServiceName(instance.object), selector);
  const former = members.find(({ pod, server }) => pod === before?.pod && server?.upstream?.up);
  if (former && primary && former.pod !== primary.pod) disconnectClients(planned, former.pod);

  if (!step || step.kind === "restart" || step.kind === "shrink") return { problem };
  const chosen = members.find(({ pod }) => step.kind === "promote" && pod === step.pod);
  if (before?.pod && chosen?.server?.keys === 0 && !chosen.server.upstream?.hasSynced)
    instance.warn("StartedEmpty", "No server has any data, so the new primary starts empty.");
  const failure = await tryStep(instance, plan.health, () => changeRoles(planned, step));
  return { problem, failure, hasChangedRoles: !failure };
}

/** Points the labels, the replicas and the monitor at the primary. Says why the monitor could not yet fail over, if so. */
async function followPrimary(planned: Planned): Promise<Health | undefined> {
  const { instance, members, plan, monitor } = planned;
  const { primary, step } = plan;
  await labelRoles(instance, members, () => primary?.pod);
  if (!primary) return undefined;
  await answerHandover(instance, members, plan);
  // Consent is for one loss, and must not lie in wait for the next.
  await instance.clearRequest(REQUESTS.acceptDataLoss);
  if (step?.kind === "handover") return undefined;
  await attachReplicas(planned, primary, monitor.policy === "Sentinel");
  await releaseLostPods(instance, members);
  return monitor.maintain(primary, members);
}

/** A request waits for a replica that is catching up. One that failed is not repeated: it pauses writes. */
async function answerHandover(
  instance: Instance,
  members: readonly Member[],
  { primary, step, health }: FailoverPlan,
): Promise<void> {
  const to = instance.request(REQUESTS.handover);
  if (to !== undefined && to !== primary?.pod) {
    const mayYet = health.state === "reconciling" && members.some(({ pod }) => pod === to);
    if (mayYet && step?.kind !== "handover") return;
    instance.warn("HandoverRefused", `${to} is not a replica in sync.`);
  }
  await instance.clearRequest(REQUESTS.handover);
}

export async function finalizeFailover(
  context: ValkeyContext,
  object: ValkeyFailover,
  pass: Pass,
): Promise<Outcome<ValkeyFailover> | "done"> {
  const instance = new Instance(context, object, pass);
  const { pod, since } = object.status?.primary ?? {};
  const at = since || Math.floor(context.leader.clock.now() / 1000);
  // A refusal must not hold up the deletion.
  if (pod) await attempt(() => notePrimary(instance, pod, at));
  const isReleased = (await attempt(() => releaseExternal(instance))).value ?? true;
  const isOverdue =
    context.leader.clock.now() - Date.parse(object.metadata.deletionTimestamp ?? "") >
    RELEASE_PATIENCE_MS;
  if (isReleased || isOverdue) return releaseClaims(instance).then(() => "done");
  return {
    health: reconciling("Releasing", "Waiting for the Sentinels to stop monitoring."),
    requeueAfterMs: 2000,
  };
}
