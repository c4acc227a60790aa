// One pass over a ValkeyFailover: observe, plan, store the primary, then act.
import { type Health, reconciling } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import type { Outcome } from "../../runtime/controller/reconciler.ts";
import { analyse } from "../analysis.ts";
import { REQUESTS } from "../fields.ts";
import { Instance } from "../instance/instance.ts";
import { clientServiceName, hostOf, POD_NAME_LABEL, ROLE_LABEL } from "../instance/layout.ts";
import type { Member } from "../instance/member.ts";
import { labelRoles, nodeStatus, releaseLostPods } from "../instance/pods.ts";
import { wantedSize } from "../instance/rollout.ts";
import { applyClientService } from "../instance/services.ts";
import { beginUpkeep, type Upkeep } from "../instance/upkeep.ts";
import { presentSizes } from "../instance/workloads.ts";
import { storedTls } from "../tls/material.ts";
import type { World } from "../world.ts";
import type { ValkeyFailover } from "./kind.ts";
import { davitMonitor, downAfterSeconds, type Monitor } from "./monitor.ts";
import { type FailoverPlan, planFailover } from "./plan.ts";
import { SentinelMonitor } from "./sentinel-monitor.ts";
import {
  applyOwnSentinels,
  externalSentinels,
  managedSentinels,
  sentinelNameOf,
} from "./sentinels.ts";
import { attachReplicas, disconnectClients, takeStep } from "./steps.ts";

type Failover = Instance<ValkeyFailover>;

const WITHOUT_PRIMARY_MS = 100;
const RELEASE_PATIENCE_MS = 60_000;

export async function reconcileFailover(
  world: World,
  object: ValkeyFailover,
  pass: Pass,
): Promise<Outcome<ValkeyFailover>> {
  const instance = new Instance(world, object, pass);
  const { spec } = instance;
  const upkeep = await beginUpkeep(instance);
  const monitor = await openMonitor(instance, upkeep);
  const size = Math.max(presentSizes(instance).get(0) ?? 0, spec.replicas + 1);
  const members = await analyse("analyseMembers", await upkeep.observe(new Map([[0, size]])));
  const durable = spec.storage !== undefined;
  const plan = planFailover(members, {
    record: object.status?.primary,
    verdict: await monitor.observe(members),
    patienceSeconds: monitor.patienceSeconds,
    replicas: spec.replicas,
    durable,
    acceptDataLoss: instance.request(REQUESTS.acceptDataLoss) === "true",
    handoverTo: instance.request(REQUESTS.handover),
    now: Math.floor(Date.now() / 1000),
  });

  if (spec.suspend) await monitor.release();
  else if (await changePrimary(instance, upkeep, { members, plan, monitor }))
    return { health: plan.health, requeueAfterMs: 0 };

  const wanted = Math.max(size, wantedSize(members, spec.replicas, durable));
  const isStandalone = wanted === 1 && members.length === 1;
  await upkeep.converge(members, new Map([[0, wanted]]), {
    files: { ...monitor.extras.files, standalone: isStandalone ? "yes" : undefined },
    connection: {
      ...monitor.extras.connection,
      "read-only-host": hostOf(`${instance.name}-ro`, object, world.settings.clusterDomain),
    },
  });
  const readers = { [ROLE_LABEL]: isStandalone ? "primary" : "replica" };
  await instance.attempt(() => applyClientService(instance, `${instance.name}-ro`, readers));
  const unwatched = spec.suspend
    ? undefined
    : await tend(instance, upkeep, { members, plan, monitor });

  const planned = plan.health.state === "ready" ? (unwatched ?? plan.health) : plan.health;
  const restMs = Math.min(2000, downAfterSeconds(object) * 250);
  const { health, version, requeueAfterMs } = upkeep.outcome(
    members,
    planned,
    spec.replicas > 0 ? restMs : 5000,
  );
  const isUrgent =
    !spec.suspend &&
    ["PrimaryUnreachable", "FailingOver", "HandingOver"].includes(plan.health.reason);
  return {
    health,
    status: { version, policy: monitor.policy, nodes: members.map(nodeStatus) },
    requeueAfterMs: isUrgent ? WITHOUT_PRIMARY_MS : requeueAfterMs,
  };
}

interface Situation {
  readonly members: readonly Member[];
  readonly plan: FailoverPlan;
  readonly monitor: Monitor;
}

/** What writers are waiting for, ahead of all else. True if the roles have changed since the snapshot. */
async function changePrimary(
  instance: Failover,
  upkeep: Upkeep,
  { members, plan, monitor }: Situation,
): Promise<boolean> {
  const { record, primary, step } = plan;
  const before = instance.object.status?.primary;
  await instance.record({ primary: record });
  // With a successor chosen, the record's epoch is the successor's.
  if (primary && record && !record.next) await monitor.announce(primary, record.epoch);
  // It selects one Pod by name, so there can never be two primaries behind it.
  const selector = { [POD_NAME_LABEL]: record ? record.pod || "none" : `${instance.name}-0` };
  await instance.attempt(() =>
    applyClientService(instance, clientServiceName(instance.object), selector),
  );
  const former = members.find(({ pod, server }) => pod === before?.pod && server?.upstream?.up);
  if (former && primary && former.pod !== primary.pod) disconnectClients(upkeep, former.pod);

  if (step?.kind !== "promote" && step?.kind !== "handover" && step?.kind !== "abort") return false;
  const chosen = members.find(({ pod }) => step.kind === "promote" && pod === step.pod);
  if (before?.pod && chosen?.server?.keys === 0 && !chosen.server.upstream?.hasSynced)
    instance.world.leader.events.warning(
      instance.object,
      "StartedEmpty",
      "No server has any data, so the new primary starts empty.",
    );
  await upkeep.take(plan.health, () => takeStep(upkeep, members, step));
  return !upkeep.isHeld;
}

/** The rest of the plan. Says why the monitor could not yet fail over, if so. */
async function tend(
  instance: Failover,
  upkeep: Upkeep,
  { members, plan, monitor }: Situation,
): Promise<Health | undefined> {
  const { primary, step, health } = plan;
  if (step?.kind === "restart" || step?.kind === "shrink")
    await upkeep.take(health, () => takeStep(upkeep, members, step));
  await labelRoles(instance, members, () => primary?.pod);
  if (!primary) return undefined;
  await answerHandover(instance, members, plan);
  // Consent is for one loss, and must not lie in wait for the next.
  await instance.clearRequest(REQUESTS.acceptDataLoss);
  if (step?.kind === "handover") return undefined;
  await attachReplicas(upkeep, members, primary, monitor.policy === "Sentinel");
  await releaseLostPods(instance, members);
  return monitor.maintain(primary, members);
}

/** A request waits for a replica that is catching up. One that failed is not repeated: it pauses writes. */
async function answerHandover(
  instance: Failover,
  members: readonly Member[],
  { primary, step, health }: FailoverPlan,
): Promise<void> {
  const to = instance.request(REQUESTS.handover);
  if (to !== undefined && to !== primary?.pod) {
    const mayYet = health.state === "reconciling" && members.some(({ pod }) => pod === to);
    if (mayYet && step?.kind !== "handover") return;
    instance.world.leader.events.warning(
      instance.object,
      "HandoverRefused",
      `${to} is not a replica in sync.`,
    );
  }
  await instance.clearRequest(REQUESTS.handover);
}

/** If its Sentinels cannot be found, davit stands in for them and says so. */
async function openMonitor(
  instance: Failover,
  { credentials, tls, image }: Upkeep,
): Promise<Monitor> {
  const { object, spec } = instance;
  await instance.attempt(() => applyOwnSentinels(instance, image));
  const external = spec.externalSentinels;
  const former = object.status?.externalSentinels;
  if (former && !external?.addresses.some((address) => former.addresses.includes(address))) {
    // A ValkeySentinel drops a monitor that no instance asks for. Others have to be told.
    await instance.attempt(() => releaseExternal(instance));
  }
  await instance.record({ externalSentinels: external });
  const name = sentinelNameOf(object);
  const group = await instance.attempt(async () => {
    if (external) return externalSentinels(instance, external, tls);
    return name === undefined ? undefined : managedSentinels(instance, name);
  });
  return group ? new SentinelMonitor(instance, group, credentials.sentinel) : davitMonitor(object);
}

async function releaseExternal(instance: Failover): Promise<boolean> {
  const external = instance.object.status?.externalSentinels;
  if (!external) return true;
  const tls = storedTls(await instance.readSecret("files"));
  const group = await externalSentinels(instance, external, tls);
  const monitor = new SentinelMonitor(instance, group, "");
  await monitor.observe([]);
  return monitor.release();
}

export async function finalizeFailover(
  world: World,
  object: ValkeyFailover,
  pass: Pass,
): Promise<Outcome<ValkeyFailover> | "done"> {
  const instance = new Instance(world, object, pass);
  const isReleased = (await instance.attempt(() => releaseExternal(instance))) ?? true;
  const isOverdue =
    Date.now() - Date.parse(object.metadata.deletionTimestamp ?? "") > RELEASE_PATIENCE_MS;
  if (isReleased || isOverdue) return "done";
  return {
    health: reconciling("Releasing", "Waiting for the Sentinels to stop monitoring."),
    requeueAfterMs: 2000,
  };
}
