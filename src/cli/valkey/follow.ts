// Waits for work that davit does, and shows how far it is.

import type { KubeClient } from "../../kube/client.ts";
import type { Resource } from "../../kube/resource.ts";
import { UserError } from "../../lib/errors.ts";
import { type Health, healthOf } from "../../runtime/controller/conditions.ts";
import type { AnyCustom } from "../../runtime/kinds/kind.ts";
import { ProgressLine } from "../progress-line.ts";

const LOOK_EVERY_MS = 200;

export class Stalled extends UserError {
  constructor(
    readonly health: Health,
    what: string,
  ) {
    super(`${what} is stalled (${health.reason}): ${health.message}`);
  }
}

/** Resolves once the object is Ready as `written` has it. The work goes on if the command is ended. */
export async function follow<T extends AnyCustom>(
  kube: KubeClient,
  kind: Resource<T>,
  written: T,
  progressOf: (object: T) => string | undefined,
): Promise<T> {
  const { name, uid, generation = 0 } = written.metadata;
  using line = new ProgressLine();
  for (; ; await Bun.sleep(LOOK_EVERY_MS)) {
    const object = await kube.get(kind, written.metadata);
    if (object?.metadata.uid !== uid) throw new UserError(`the ${kind.kind} ${name} was deleted`);
    const { observedGeneration = 0, conditions } = object.status ?? {};
    const health = observedGeneration >= generation ? healthOf(conditions) : undefined;
    if (health?.state === "ready") return object;
    if (health && health.state !== "reconciling")
      throw new Stalled(health, `the ${kind.kind} ${name}`);
    line.show(progressOf(object) ?? health?.message ?? "Waiting for davit.");
  }
}
