// From one snapshot of a primary and its replicas to the next step.
//
// Only a standalone server starts as a primary. So a server that says it is one was either promoted
// on purpose or has been deposed without knowing, and the stored record tells which.
import { type Health, ready, reconciling, stalled } from "../../runtime/controller/conditions.ts";
import { REQUESTS } from "../fields.ts";
import { isAt, isBusy, isLive, type LiveMember, type Member } from "../servers/member.ts";
import {
  describeRollout,
  type Group,
  handover,
  lagging,
  nextRestart,
  type RolloutStep,
  replaceStuck,
  shrink,
  successors,
  wantedSize,
} from "../steps/rollout.ts";
import { bestOfAll, bestWitness } from "./election.ts";
import type { PrimaryRecord } from "./kind.ts";

/** What the monitor believes. davit's own believes nothing beyond the record. */
export interface MonitorView {
  readonly epoch: number;
  /** Undefined if its address is no Pod's. */
  readonly pod: string | undefined;
  readonly isFailingOver: boolean;
}

export interface FailoverInput {
  readonly record: PrimaryRecord | undefined;
  readonly monitorView: MonitorView | undefined;
  /** How long the replicas must have missed a silent primary before davit replaces it. */
  readonly patienceSeconds: number;
  /** The same for one that may be in a script, which shows only after a while. Unset if it cannot be. */
  readonly busySeconds?: number | undefined;
  readonly replicas: number;
  readonly durable: boolean;
  readonly acceptDataLoss: boolean;
  readonly handoverTo: string | undefined;
  /** In Unix seconds. */
  readonly now: number;
}

export type FailoverStep =
  | RolloutStep
  | { readonly kind: "promote"; readonly pod: string }
  | { readonly kind: "abort"; readonly pod: string };

export interface FailoverPlan {
  readonly health: Health;
  /** It is stored, by a conditional write, before anything else is done. */
  readonly record: PrimaryRecord | undefined;
  /** Set if the record's primary is seen to be one. Every other server is to follow it. */
  readonly primary?: LiveMember;
  readonly step?: FailoverStep | undefined;
  /** Writers are waiting for a primary, so the next look must come soon. */
  readonly isUrgent?: boolean;
}

const isPrimary = (member: Member | undefined): member is LiveMember =>
  member?.server?.role === "primary";

export function planFailover(members: readonly Member[], input: FailoverInput): FailoverPlan {
  const { record, monitorView } = input;
  if (monitorView?.isFailingOver)
    return {
      record,
      health: reconciling("FailingOver", "The Sentinels are replacing the primary."),
      isUrgent: true,
    };
  if (monitorView && record && isNews(monitorView, record, members)) {
    const inSync = record.inSync.filter((pod) => pod !== monitorView.pod);
    const pod = monitorView.pod ?? "";
    const since = pod === record.pod ? record.since : 0;
    // The servers were looked at before the Sentinels, so their roles may be from before this.
    const health = reconciling("FailingOver", "The Sentinels have chosen a new primary.");
    const epoch = Math.max(monitorView.epoch, record.epoch + 1);
    return { record: { pod, epoch, since, inSync }, health, isUrgent: true };
  }
  const plan = record?.next ? resume(members, record, input) : settle(members, input);
  return plan.step ? plan : { ...plan, step: replaceStuck(members) };
}

function isNews(
  { epoch, pod }: MonitorView,
  record: PrimaryRecord,
  members: readonly Member[],
): boolean {
  if (epoch !== record.epoch) return epoch > record.epoch;
  // davit and the Sentinels each promoted a replica, under the same epoch. Theirs stands.
  return !record.next && pod !== record.pod && isPrimary(members.find((m) => m.pod === pod));
}

function adopt(
  primary: LiveMember,
  members: readonly Member[],
  input: FailoverInput,
): FailoverPlan {
  const { record, monitorView, now } = input;
  const epoch =
    record?.next?.pod === primary.pod
      ? record.epoch
      : Math.max(record?.epoch ?? 0, monitorView?.epoch ?? 0) + 1;
  return serve(primary, members, {
    ...input,
    record: { pod: primary.pod, epoch, since: now, inSync: [] },
  });
}

/** A successor has been chosen. No client is sent to it until it is seen to be primary. */
function resume(
  members: readonly Member[],
  record: PrimaryRecord,
  input: FailoverInput,
): FailoverPlan {
  const { next, ...before } = record;
  const chosen = members.find(
    ({ pod, server }) => pod === next?.pod && server?.runId === next.runId,
  );
  if (isPrimary(chosen)) return adopt(chosen, members, input);
  const busy = members.find(({ server }) => server?.handingOver);
  if (busy) {
    const health = reconciling("HandingOver", `Handing over from ${busy.pod} to ${next?.pod}.`);
    return {
      record,
      health,
      isUrgent: true,
      step: chosen ? undefined : { kind: "abort", pod: busy.pod },
    };
  }
  // It was not promoted, so the choice is made again from what is true now.
  return settle(members, { ...input, record: before });
}

function settle(members: readonly Member[], input: FailoverInput): FailoverPlan {
  const { record } = input;
  const recorded = members.find(({ pod }) => pod === record?.pod);
  if (isPrimary(recorded)) return serve(recorded, members, input);
  const upstream = recorded?.server?.upstream;
  const successor = members
    .filter(isPrimary)
    .find((m) => !record || record.inSync.includes(m.pod) || (upstream?.up && isAt(m, upstream)));
  if (successor && (record || members.filter(isPrimary).length === 1))
    return adopt(successor, members, input);

  if (recorded && isBusy(recorded) && !recorded.terminating) {
    const message = `${recorded.pod} is running a long script, and stays primary. To end it, send SCRIPT KILL or FUNCTION KILL, or delete the Pod.`;
    return { record, health: reconciling("PrimaryBusy", message) };
  }
  const patience = Math.max(input.patienceSeconds, input.busySeconds ?? 0);
  const isSilent = recorded !== undefined && !recorded.server && recorded.running;
  const heard = members
    .filter(isLive)
    .filter((m) => m !== recorded && m.server.upstream?.hasSynced);
  const stillFed = heard.some(({ server: { upstream: link } }) => {
    if (!link || members.some((m) => m.server && isAt(m, link))) return false;
    // A Pod that was deleted by force may still be running, and feeding its replicas.
    return link.quietSeconds < patience && (link.up || isSilent);
  });
  if (stillFed) {
    const message = `${record?.pod} does not answer. It stays primary until its replicas have missed it too.`;
    return { record, health: reconciling("PrimaryUnreachable", message), isUrgent: true };
  }
  const witness = record && bestWitness(members, record);
  return witness ? promote(witness, input) : recover(members, recorded, input);
}

/** No replica that was in sync is still running, so the choice is among what the volumes hold. */
function recover(
  members: readonly Member[],
  recorded: Member | undefined,
  input: FailoverInput,
): FailoverPlan {
  const { record, durable, acceptDataLoss, monitorView } = input;
  const best = bestOfAll(members, record);
  // Sentinels may have moved the primary while davit was away, which only the volumes would show.
  const isSurelyBest =
    best !== undefined && best === recorded && best.server.keys > 0 && !monitorView;
  const unheard = members.find((m) => !m.server && (durable || (record && m.running)));
  if (best && (!unheard || isSurelyBest || acceptDataLoss)) return promote(best, input);
  const silent = unheard ?? members[0];
  const waiting = `${silent?.pod} does not answer: ${silent?.silence}.`;
  // While Kubernetes finds it ready, it is only late.
  if (!best || !record || silent?.ready)
    return { record, health: reconciling("WaitingForPod", waiting) };
  const rest = best.server.keys > 0 ? "" : ", and every server that answers is empty";
  const message = `${waiting} It may have the newest data${rest}. To go on without it, set the annotation ${REQUESTS.acceptDataLoss}=true.`;
  return { record, health: (silent?.running ? stalled : reconciling)("WaitingForPod", message) };
}

function choose(
  { pod, server }: LiveMember,
  { record, monitorView }: FailoverInput,
): PrimaryRecord {
  const epoch = Math.max(record?.epoch ?? 0, monitorView?.epoch ?? 0) + 1;
  return { pod: "", since: 0, inSync: [], ...record, epoch, next: { pod, runId: server.runId } };
}

function promote(member: LiveMember, input: FailoverInput): FailoverPlan {
  const health = reconciling(input.record ? "FailingOver" : "Starting", `Promoting ${member.pod}.`);
  const step = { kind: "promote", pod: member.pod } as const;
  return { record: choose(member, input), health, step, isUrgent: input.record !== undefined };
}

function serve(
  primary: LiveMember,
  members: readonly Member[],
  input: FailoverInput,
): FailoverPlan {
  const { replicas, durable, handoverTo, now } = input;
  // The primary's own list is from a moment at which it was alive; a replica's link may be later.
  const listed = members.filter((m) => primary.server.replicas.some((address) => isAt(m, address)));
  const inSync = listed
    .filter(isLive)
    .filter(({ server }) => server.upstream?.up && isAt(primary, server.upstream));
  const record = {
    pod: primary.pod,
    epoch: input.record?.epoch ?? 1,
    since: input.record?.since || now,
    inSync: listed.map(({ pod }) => pod),
  };
  const group: Group = {
    shard: 0,
    primary,
    members,
    inSync,
    size: wantedSize(members, replicas, durable),
  };
  const lag = lagging(group);
  const step =
    handover(
      group,
      successors(group).find(({ pod }) => primary.terminating || pod === handoverTo),
    ) ??
    shrink(group) ??
    (lag ? undefined : nextRestart([group], durable));
  if (step?.kind === "handover") {
    const next = choose(inSync.find(({ pod }) => pod === step.to) as LiveMember, {
      ...input,
      record,
    });
    return { record: next, primary, step, health: describeRollout(step), isUrgent: true };
  }
  const isDone = !members.some(({ outdated }) => outdated) && members.length === replicas + 1;
  const resting = isDone
    ? ready(`${primary.pod} is the primary, with ${replicas} replica${replicas === 1 ? "" : "s"}.`)
    : reconciling("WaitingForPod", "Waiting for a replica that can take over.");
  return { record, primary, step, health: step ? describeRollout(step) : (lag ?? resting) };
}
