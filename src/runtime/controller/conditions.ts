// One way for every kind to say how it is doing.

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

export function conditionsFor(
  health: Health,
  extra: readonly ExtraCondition[],
  context: { previous: readonly Condition[]; generation: number | undefined; now: Date },
): Condition[] {
  const { state, reason, message } = health;
  const flag = (type: string, holds: boolean): ExtraCondition => ({
    type,
    status: holds ? "True" : "False",
    reason,
    message: holds || type === "Ready" ? message : "",
  });
  const wanted = [
    flag("Ready", state === "ready"),
    flag("Reconciling", state === "reconciling"),
    flag("Stalled", state === "stalled"),
    ...extra,
  ];
  return wanted.map((condition) => {
    const before = context.previous.find(({ type }) => type === condition.type);
    return {
      ...condition,
      message: condition.message.slice(0, MAX_MESSAGE).toWellFormed(),
      observedGeneration: context.generation,
      lastTransitionTime:
        before?.status === condition.status ? before.lastTransitionTime : timestamp(context.now),
    };
  });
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
export function timestamp(time: Date | number): string {
  return `${new Date(time).toISOString().slice(0, 19)}Z`;
}
