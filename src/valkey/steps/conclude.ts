// What a pass reports, from its plan and the problems that its steps returned.
import type { ExtraCondition, Health } from "../../runtime/controller/conditions.ts";
import {
  AVAILABLE,
  extraCondition,
  reconciling,
  resting,
} from "../../runtime/controller/conditions.ts";
import type { InstanceObject } from "../instance/layout.ts";
import { compareVersions } from "../protocol/info.ts";
import { isLocked } from "../restore/gate.ts";
import type { Member } from "../servers/member.ts";

const BUSY_MS = 500;

export interface PassFacts {
  /** What the plan says. */
  readonly planned: Health;
  /** Why its step did not go through. */
  readonly failure?: Health | undefined;
  readonly problems: readonly (Health | undefined)[];
  /** How long a ready instance is left alone. */
  readonly restMs: number;
}

export function conclude(
  { spec, status }: InstanceObject,
  members: readonly Member[],
  { planned, failure, problems, restMs }: PassFacts,
) {
  const stall = problems.find((it) => it?.state === "stalled");
  const pending = problems.find((it) => it?.state === "reconciling");
  let health = (planned.state === "ready" ? pending : failure) ?? planned;
  if (spec.suspend) {
    health = members.some(({ uid }) => uid)
      ? reconciling("Suspending", "Stopping the Pods.")
      : resting("Suspended", "spec.suspend is true. The volumes are kept.");
  }
  const versions = [...members.map(({ server }) => server?.version), status?.version];
  const [version] = versions.filter((it) => it !== undefined).sort((a, b) => compareVersions(b, a));
  const isBusy = !spec.suspend && (planned.state === "reconciling" || (pending && !stall));
  return {
    health: planned.state === "stalled" ? health : (stall ?? health),
    version,
    requeueAfterMs: isBusy ? BUSY_MS : restMs,
  };
}

/** Clients are served if every primary is known, takes commands, and is ready and so behind its Service. */
export function availability(
  primaries: readonly (Member | undefined)[],
  otherwise: Health,
): ExtraCondition {
  const serves = (it: Member | undefined) =>
    it?.ready &&
    !it.terminating &&
    !isLocked(it) &&
    !it.server?.cluster?.isDown &&
    !it.server?.cannotPersist;
  const isServing = primaries.length > 0 && primaries.every(serves);
  const serving = { reason: "Serving", message: "Clients are served." };
  return extraCondition(AVAILABLE, isServing, isServing ? serving : otherwise);
}
