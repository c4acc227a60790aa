// Whether davit sees all of a workspace's traffic, without which it cannot call it idle.

import { type ExtraCondition, extraCondition } from "../../runtime/controller/conditions.ts";
import type { Definition } from "../definition.ts";
import type { AccessEntry, Workspace } from "../kinds.ts";

export const STOPS_WHEN_IDLE = "StopsWhenIdle";

export interface IdleRule {
  /** Set only if it is in force. */
  readonly timeout?: string | undefined;
  readonly conditions: readonly ExtraCondition[];
}

export function idleRuleOf(
  workspace: Workspace,
  definition: Definition,
  access: readonly AccessEntry[] | undefined,
): IdleRule {
  const { idleTimeout } = definition;
  const rule = (reason: string, message: string, timeout?: string) => ({
    timeout,
    conditions: [extraCondition(STOPS_WHEN_IDLE, timeout !== undefined, { reason, message })],
  });
  if (idleTimeout === undefined) {
    const wasReported = workspace.status?.conditions?.some(({ type }) => type === STOPS_WHEN_IDLE);
    return wasReported
      ? rule("NoIdleTimeout", "Its class has no idleTimeout.")
      : { conditions: [] };
  }
  const blindSpot = blindSpotOf(definition, access);
  if (blindSpot) return rule("TrafficNotSeen", `It is not stopped when idle: ${blindSpot}.`);
  return rule("IdleTimeout", `It stops after ${idleTimeout} with no use.`, idleTimeout);
}

function blindSpotOf(
  { login, accessEndpoints, workloads = {} }: Definition,
  access: readonly AccessEntry[] = [],
): string | undefined {
  const direct = accessEndpoints.find(({ protocol }) => protocol !== "HTTP");
  if (!login) return "davit sees requests only if the class has login: true";
  if (direct) return `the ${direct.protocol} endpoint ${direct.name} does not go through davit`;
  if (Object.keys(workloads).length === 0) return "its class runs no workloads of its own";
  if (!access.some(({ ready }) => ready)) return "it has no endpoint by which to start it again";
  return undefined;
}
