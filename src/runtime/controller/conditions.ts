// One way for every kind to say how it is doing.
import { instant } from "../../lib/clock.ts";

/** A reason is one CamelCase word. A message says what is wrong and what to do about it. */
export interface Health {
  readonly state: "ready" | "reconciling" | "stalled" | "resting";
  readonly reason: string;
  readonly message: string;
}

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
  observedGeneration?: number;
  lastTransitionTime: string;
}

/** A condition of a kind's own, beside the three that `Health` decides. */
export type ExtraCondition = Pick<Condition, "type" | "status" | "reason" | "message">;

/** True while a client is served, even if the object is not as specified. Dependents wait for it. */
export const AVAILABLE = "Available";

const MAX_MESSAGE = 4096;

export function ready(message: string, reason = "Ready"): Health {
  return { state: "ready", reason, message };
}

/** On its way, with no help needed. */
export function reconciling(reason: string, message: string): Health {
  return { state: "reconciling", reason, message };
}

/** It will not get there until someone acts. */
export function stalled(reason: string, message: string): Health {
  return { state: "stalled", reason, message };
}

/** Not ready because the user wants it so: suspended or paused. */
export function resting(reason: string, message: string): Health {
  return { state: "resting", reason, message };
}

export function extraCondition(
  type: string,
  holds: boolean,
  why: Omit<Health, "state">,
): ExtraCondition {
  return { type, status: holds ? "True" : "False", reason: why.reason, message: why.message };
}

/** Of the conditions that the kind `owns`, one that is not among `extra` stays as it was. */
export function conditionsFor(
  health: Health,
  extra: readonly ExtraCondition[],
  context: {
    previous: readonly Condition[];
    owns?: readonly string[] | undefined;
    generation: number | undefined;
    now: number;
  },
): Condition[] {
  const { state, reason, message } = health;
  const flag = (type: string, holds: boolean): ExtraCondition =>
    extraCondition(type, holds, { reason, message: holds || type === "Ready" ? message : "" });
  const wanted = [
    flag("Ready", state === "ready"),
    flag("Reconciling", state === "reconciling"),
    flag("Stalled", state === "stalled"),
    ...extra,
  ];
  const kept = context.previous.filter(
    ({ type }) => context.owns?.includes(type) && !extra.some((it) => it.type === type),
  );
  const fresh = wanted.map((condition) => {
    const before = context.previous.find(({ type }) => type === condition.type);
    return {
      ...condition,
      message: condition.message.slice(0, MAX_MESSAGE).toWellFormed(),
      observedGeneration: context.generation,
      lastTransitionTime:
        before?.status === condition.status ? before.lastTransitionTime : timestamp(context.now),
    };
  });
  return [...fresh, ...kept];
}

/** The inverse of `conditionsFor`. Undefined until davit has reported on the object. */
export function healthOf(conditions: readonly Condition[] = []): Health | undefined {
  const find = (type: string) => conditions.find((condition) => condition.type === type);
  const main = find("Ready");
  if (!main) return undefined;
  const { reason, message } = main;
  if (main.status === "True") return ready(message, reason);
  if (find("Stalled")?.status === "True") return stalled(reason, message);
  return (find("Reconciling")?.status === "True" ? reconciling : resting)(reason, message);
}

/** RFC 3339 in whole seconds, as Kubernetes writes times. */
export function timestamp(time: number): string {
  return `${instant(time).slice(0, 19)}Z`;
}
