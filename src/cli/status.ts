import type { Command } from "commander";
import type { KubeClient } from "../kube/client.ts";
import { keyOf } from "../kube/resource.ts";
import { hasStatus } from "../kube/transport.ts";
import { messageOf } from "../lib/errors.ts";
import { parts } from "../parts.ts";
import type { Config } from "../runtime/config/schema.ts";
import { type Health, healthOf, reconciling, stalled } from "../runtime/controller/conditions.ts";
import type { AnyCustom, Kind } from "../runtime/kinds/kind.ts";
import type { Part } from "../runtime/part.ts";
import { leaseHolder } from "../runtime/process/lease.ts";
import { INSTALL_CRDS } from "../runtime/process/preflight.ts";
import { type ConfigOptions, configOf, withConfigOptions } from "./cluster-config.ts";
import { type ClusterFlags, openCluster, withClusterOptions } from "./cluster-options.ts";
import { printAs, table } from "./output.ts";

const MAX_SHOWN = 20;

interface Entry extends Health {
  readonly kind: string;
  readonly object: string;
}

interface PartStatus {
  readonly part: string;
  readonly summary: string;
  readonly objects: readonly Entry[];
}

export function define(command: Command): void {
  withConfigOptions(withClusterOptions(command, { allNamespaces: true, output: true })).action(
    showStatus,
  );
}

/** `leader` is null if there is none, and undefined if the user may not know. */
export async function overviewOf(kube: KubeClient, config: Config, listIn: string | undefined) {
  const [leader, statuses] = await Promise.all([
    // A team may read its own objects and not the Lease.
    leaseHolder(kube, config.namespace).then(
      (holder) => holder ?? null,
      () => undefined,
    ),
    Promise.all(parts.map((part) => statusOf(part, kube, config, listIn))),
  ]);
  const objects = statuses.flatMap((status) => status.objects);
  const problems = ["stalled", "reconciling"].flatMap((state) =>
    objects.filter((entry) => entry.state === state),
  );
  return { leader, problems, parts: statuses };
}

async function showStatus(options: ClusterFlags & ConfigOptions): Promise<void> {
  const { kube, listIn } = openCluster(options);
  const config = await configOf(kube, options);
  const { leader, problems, parts: statuses } = await overviewOf(kube, config, listIn);
  const where = listIn ? `in the namespace ${listIn} (-A shows all)` : "in any namespace";
  await printAs(options.output, { leader, problems, parts: statuses }, () => {
    const rows = problems
      .slice(0, MAX_SHOWN)
      .map(({ state, kind, object, reason, message }) => [state, kind, object, reason, message]);
    const lines = [
      leader === null &&
        config.leaderElection &&
        `No davit holds the Lease in ${config.namespace}, so what follows may be out of date.\n`,
      rows.length > 0
        ? table([["PROBLEM", "KIND", "NAME", "REASON", "MESSAGE"], ...rows])
        : `No problems ${where}.`,
      problems.length > MAX_SHOWN && `and ${problems.length - MAX_SHOWN} more: see -o yaml`,
      `\n${table([["PART", "STATUS"], ...statuses.map(({ part, summary }) => [part, summary])])}`,
      leader && `\nLeader: ${leader}`,
    ];
    return lines.filter(Boolean).join("\n");
  });
}

async function statusOf(
  part: Part,
  kube: KubeClient,
  config: Config,
  namespace: string | undefined,
): Promise<PartStatus> {
  if (!config.controllers.includes(part.name))
    return { part: part.name, summary: "off", objects: [] };
  try {
    const [survey, ofKinds] = await Promise.all([
      part.survey?.(kube, config, namespace),
      Promise.all(part.kinds.map((kind) => entriesOf(kube, kind, namespace))),
    ]);
    const counts = ofKinds.flatMap((entries) => {
      const ready = entries.filter(({ state }) => state === "ready").length;
      return entries[0] ? [`${entries[0].kind}: ${ready}/${entries.length} ready`] : [];
    });
    const more =
      survey?.problems.map(({ reason, message, ...which }) => ({
        ...which,
        ...stalled(reason, message),
      })) ?? [];
    const summary = [...counts, ...(survey ? [survey.summary] : [])].join(", ") || "unused";
    return { part: part.name, summary, objects: [...ofKinds.flat(), ...more] };
  } catch (error) {
    const health = hasStatus(error, 404)
      ? stalled("CrdsMissing", `Run: ${INSTALL_CRDS}`)
      : stalled("Unreadable", messageOf(error));
    return {
      part: part.name,
      summary: "unknown",
      objects: [{ kind: "part", object: part.name, ...health }],
    };
  }
}

async function entriesOf(
  kube: KubeClient,
  kind: Kind,
  namespace: string | undefined,
): Promise<Entry[]> {
  // A team's rights often end at its namespace.
  const objects = await kube
    .list(kind, { namespace })
    .catch((error) => (!kind.namespaced && hasStatus(error, 403) ? [] : Promise.reject(error)));
  return objects.map((object) => ({
    kind: kind.kind,
    object: keyOf(object.metadata),
    ...currentHealth(object),
  }));
}

export function currentHealth({ metadata, status }: AnyCustom): Health {
  const health =
    status?.observedGeneration === metadata.generation ? healthOf(status?.conditions) : undefined;
  return health ?? reconciling("NotSeen", "davit has not acted on this spec yet.");
}
