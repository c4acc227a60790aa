// Whether the data would still fit in a server that was started from the present spec.

import { parseQuantity } from "../../kube/quantity.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { stalled } from "../../runtime/controller/conditions.ts";
import type { Instance } from "../instance/instance.ts";
import type { Member } from "../servers/member.ts";
import { isLive } from "../servers/member.ts";

/** Beyond this share of its limit, a server has no room for the buffers of a sync. */
const FULL = 0.9;

/** A server replays the keys of a database that it lacks into database 0, or does not start. */
export function tooFewDatabases(
  { mode, spec }: Instance,
  members: readonly Member[],
): Health | undefined {
  const [key, byDefault] = mode === "cluster" ? ["cluster-databases", 1] : ["databases", 16];
  const last = Math.max(0, ...members.flatMap(({ server }) => server?.databases ?? []));
  if (last === 0 || !(Number(spec.config?.[key] ?? byDefault) <= last)) return undefined;
  const message = `There are keys in database ${last}. Set spec.config.${key} to ${last + 1} or more, or empty that database.`;
  return stalled("InvalidConfig", message);
}

export function tooLittleMemory(
  { spec }: Instance,
  members: readonly Member[],
): Health | undefined {
  const limit = parseQuantity(spec.resources?.limits?.memory ?? 0) || Infinity;
  const full = members
    .filter(isLive)
    .find(
      ({ memoryLimit = Infinity, server }) =>
        limit < memoryLimit && server.usedMemory > limit * FULL,
    );
  if (!full) return undefined;
  const message = `${full.pod} uses ${mebibytes(full.server.usedMemory)}, which would not fit in ${mebibytes(limit)}. Raise resources.limits.memory, or delete data.`;
  return stalled("InsufficientMemory", message);
}

/** A server that cannot hold the data would only fork its primary again and again. */
export function newServerWouldFit(instance: Instance, members: readonly Member[]): boolean {
  return !tooFewDatabases(instance, members) && !tooLittleMemory(instance, members);
}

export function mebibytes(bytes: number): string {
  return `${Math.ceil(bytes / 2 ** 20)} MiB`;
}
