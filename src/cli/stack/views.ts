// Plans and statuses, as text for people.
import { keyOf, type Ref } from "../../kube/resource.ts";
import { formatAge } from "../../lib/duration.ts";
import { type Health, healthOf, reconciling } from "../../runtime/controller/conditions.ts";
import type { Stack } from "../../stack/kind.ts";
import type { PlannedChange } from "../../workloads/rollout/changes.ts";
import { graphOf } from "../../workloads/spec/graph.ts";
import { stackRegistry, type WorkloadStatus } from "../../workloads/spec/schema.ts";
import { table } from "../output.ts";

const SIGNS = { create: "+", update: "~", delete: "-", retain: "=", conflict: "!", noop: " " };
const IMPACTS = {
  none: "",
  "interrupts-service": "interrupts service",
  "deletes-data": "DELETES DATA",
};
const MARKS = { Ready: "✓", Failed: "✗", Waiting: "…", Starting: "…", Stopping: "…", Stopped: "·" };
/** Deeper than this, a chain is no longer indented further. */
const MAX_INDENT = 12;

export function drawChanges(stack: Ref, changes: readonly PlannedChange[]): string {
  const shown = changes.filter(({ operation, detail }) => operation !== "noop" || detail);
  if (shown.length === 0) return `Stack ${keyOf(stack)}: no changes.`;
  const rows = shown.map(({ operation, kind, name, impact, detail, dependsOn }) => {
    const waits =
      ["Deployment", "Job"].includes(kind) && operation === "create" && dependsOn.length > 0;
    const notes = [waits && `after ${dependsOn.join(", ")}`, detail].filter(Boolean).join("; ");
    return [
      `${SIGNS[operation]} ${operation}`,
      kind,
      name,
      [IMPACTS[impact] && `[${IMPACTS[impact]}]`, notes].filter(Boolean).join(" "),
    ];
  });
  const counts = [...Map.groupBy(changes, ({ operation }) => operation)].map(
    ([operation, { length }]) =>
      operation === "noop"
        ? `${length} unchanged`
        : `${length} ${operation === "conflict" ? "in conflict" : `to ${operation}`}`,
  );
  return `${table(rows)}\n\nStack ${keyOf(stack)}: ${counts.join(", ")}.`;
}

/** A status for an older spec is not this spec's. */
export function currentHealth({ metadata, status }: Stack): Health {
  const health = status?.observedGeneration === metadata.generation && healthOf(status?.conditions);
  return health || reconciling("Pending", "davit has not seen this spec yet. Is it running?");
}

export function noteOf({ state, message, outputs }: WorkloadStatus): string {
  return message ?? (state === "Ready" ? (outputs?.endpoint ?? "") : "");
}

/** Each workload hangs under the dependency that starts last; its others are named beside it. */
export function drawGraph(stack: Stack): string {
  const { reason, message } = currentHealth(stack);
  const statuses = new Map(stack.status?.workloads?.map((status) => [status.id, status]));
  const { nodes } = graphOf(stackRegistry.safeParse(stack.spec.workloads).data ?? {});
  const stages = new Map(nodes.map(({ workload, stage }) => [workload.id, stage]));
  const children = Map.groupBy(nodes, ({ dependencies, stage }) =>
    dependencies.find((id) => stages.get(id) === stage - 1),
  );
  const rowsUnder = (parent: string | undefined, indent: string): string[][] =>
    (children.get(parent) ?? []).flatMap(
      ({ workload: { id }, dependencies, stage }, i, siblings) => {
        const isLast = i === siblings.length - 1;
        const [branch, below] =
          parent === undefined ? ["", ""] : isLast ? ["└─ ", "   "] : ["├─ ", "│  "];
        const status = statuses.get(id);
        const cells = status
          ? [
              `${MARKS[status.state]} ${status.state}`,
              status.replicas,
              dependencies.join(", "),
              noteOf(status),
            ]
          : ["", "", dependencies.join(", ")];
        return [
          [`${indent}${branch}${id}`, ...cells],
          ...rowsUnder(id, stage < MAX_INDENT ? indent + below : indent),
        ];
      },
    );
  const heading = ["WORKLOAD", "STATE", "PODS", "NEEDS", "DETAIL"];
  return `Stack ${keyOf(stack.metadata)}: ${reason}. ${message}\n\n${table([heading, ...rowsUnder(undefined, "")])}`;
}

export function drawList(stacks: readonly Stack[]): string {
  if (stacks.length === 0) return "There are no stacks.";
  const rows = stacks.map((stack) => [
    stack.metadata.namespace,
    stack.metadata.name,
    stack.status?.readyWorkloads ?? "",
    currentHealth(stack).reason,
    formatAge(Date.now() - Date.parse(stack.metadata.creationTimestamp)),
  ]);
  return table([["NAMESPACE", "NAME", "WORKLOADS", "STATUS", "AGE"], ...rows]);
}
