// How `davit valkey status` draws an instance.

import { healthOf } from "../../runtime/controller/conditions.ts";
import type { ValkeyCluster } from "../../valkey/cluster/kind.ts";
import type { ValkeyFailover } from "../../valkey/failover/kind.ts";
import type { ValkeySentinel } from "../../valkey/sentinel/kind.ts";
import { countSlots, parseRanges, SLOT_COUNT, SlotSet } from "../../valkey/slots/slot-set.ts";
import { table } from "../output.ts";

export type AnyValkey = ValkeyCluster | ValkeyFailover | ValkeySentinel;
export type Shards = NonNullable<NonNullable<ValkeyCluster["status"]>["shards"]>;

const MAP_WIDTH = 64;

export function describeInstance(object: AnyValkey): string {
  const { kind, metadata, status } = object;
  const health = healthOf(status?.conditions);
  const { shards, resharding } = (object as ValkeyCluster).status ?? {};
  const { monitors = [] } = (object as ValkeySentinel).status ?? {};
  const nodes = (status?.nodes ?? []).map((node) => [
    node.pod,
    node.role,
    node.problem ?? (node.inSync === undefined ? "" : node.inSync ? "in sync" : "link down"),
    node.version ?? "",
    node.announced ?? node.ip ?? "",
    node.nodeName ?? "",
  ]);
  return [
    `${kind} ${metadata.name}: ${health ? `${health.reason}. ${health.message}` : "davit has not seen it yet."}`,
    shards && slotMap(shards),
    resharding && `Moved ${resharding.total - resharding.remaining} of ${resharding.total} slots.`,
    nodes.length > 0 && table([["POD", "ROLE", "STATE", "VERSION", "ADDRESS", "NODE"], ...nodes]),
    monitors.length > 0 &&
      table([
        ["MONITOR", "PRIMARY", "SENTINELS"],
        ...monitors.map((it) => [it.name, it.primary, it.sentinels]),
      ]),
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** A row for each shard, in which a cell stands for 256 slots. */
function slotMap(shards: Shards): string {
  const span = SLOT_COUNT / MAP_WIDTH;
  const rows = shards.map(({ index, slots }) => {
    const ranges = parseRanges(slots);
    const set = SlotSet.of(ranges);
    const cells = Array.from({ length: MAP_WIDTH }, (_, i) => {
      const { size } = set.intersect(SlotSet.of([[i * span, (i + 1) * span - 1]]));
      return size === span ? "█" : size > 0 ? "▒" : "·";
    });
    return [
      index,
      cells.join(""),
      countSlots(ranges),
      slots.length > 40 ? `${ranges.length} ranges` : slots,
    ];
  });
  return table([
    ["SHARD", `0${String(SLOT_COUNT - 1).padStart(MAP_WIDTH - 1)}`, "SLOTS", "RANGES"],
    ...rows,
  ]);
}
