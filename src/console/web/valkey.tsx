import type { ServerStats, ValkeyView } from "../views.ts";
import { hrefOf, pathOf } from "./address.ts";
import { useLive } from "./api.ts";
import { bytes, when } from "./format.ts";
import { Badge, HealthBadge, Loaded, Notice, Table } from "./parts.tsx";

const SLOTS = 16_384;
/** Each answer takes a command in every Pod. */
const STATS_EVERY_MS = 10_000;

const colorOf = (shard: number): string => `oklch(0.66 0.13 ${(250 + shard * 137) % 360})`;

export function Valkey({ scope, rest }: { scope: string; rest: string[] }) {
  const [kind, namespace, name] = rest;
  const live = useLive<ValkeyView[]>(
    `/valkey${namespace ? `?${new URLSearchParams({ namespace })}` : scope}`,
  );
  return (
    <>
      {name && <a href={hrefOf("valkey")}>← Valkey</a>}
      <h1>{name ? `${namespace}/${name}` : "Valkey"}</h1>
      <Loaded live={live}>
        {(all) => {
          const one = all.find((it) => it.kind === kind && it.name === name);
          if (name)
            return one ? (
              <Instance instance={one} />
            ) : (
              <p class="empty">There is no such instance.</p>
            );
          return (
            <Table
              rows={all}
              empty="No instances. Apply a ValkeyCluster or a ValkeyFailover to make one."
              columns={{
                Instance: (it) => (
                  <a
                    href={hrefOf("valkey", it.kind, it.namespace, it.name)}
                  >{`${it.namespace}/${it.name}`}</a>
                ),
                Kind: (it) => it.kind,
                Status: (it) => <HealthBadge health={it.health} />,
                Servers: (it) => it.nodes.length,
                Backups: (it) => it.backups.length,
                Detail: (it) => <span class="prose">{it.health.message}</span>,
              }}
            />
          );
        }}
      </Loaded>
    </>
  );
}

function Instance({ instance }: { instance: ValkeyView }) {
  const { kind, namespace, name, health, nodes, shards, backups } = instance;
  const { data: stats = {}, error } = useLive<ServerStats>(
    pathOf("valkey", kind, namespace, name),
    STATS_EVERY_MS,
  );
  return (
    <>
      <p>
        <HealthBadge health={health} /> {health.message}
      </p>
      {shards.length > 0 && <SlotMap instance={instance} />}
      <h2>Servers</h2>
      {error && <Notice error={error} />}
      <Table
        rows={nodes}
        empty="No server has started."
        columns={{
          Pod: (it) => it.pod,
          Shard: (it) => it.shard,
          Role: (it) => <Badge word={it.role} />,
          Memory: ({ pod }) =>
            bytes(stats[pod]?.memory) +
            (stats[pod]?.maxMemory ? ` of ${bytes(stats[pod].maxMemory)}` : ""),
          Replication: ({ pod, inSync, problem }) =>
            problem ??
            (inSync === false
              ? "link down"
              : inSync && `in sync, ${bytes(stats[pod]?.lagBytes)} behind`),
          Version: (it) => it.version,
        }}
      />
      <h2>Backups</h2>
      <Table
        rows={backups}
        empty="No backups. Run davit valkey backup, or set spec.backup.schedule."
        columns={{
          Backup: (it) => it.name,
          Status: (it) => <HealthBadge health={it.health} />,
          Taken: (it) => when(it.takenAt),
          Size: (it) => bytes(it.bytes),
          Detail: (it) => <span class="prose">{it.health.message}</span>,
        }}
      />
    </>
  );
}

function SlotMap({ instance: { shards, resharding } }: { instance: ValkeyView }) {
  return (
    <figure class="card">
      <figcaption>
        Slots
        {resharding && (
          <span class="muted">
            Moved {resharding.total - resharding.remaining} of {resharding.total}
          </span>
        )}
      </figcaption>
      <svg
        class="slots"
        role="img"
        aria-label="Slots by shard"
        viewBox={`0 0 ${SLOTS} 1`}
        preserveAspectRatio="none"
      >
        {shards.flatMap(({ index, ranges }) =>
          ranges.map(([first, last]) => (
            <rect
              key={first}
              x={first}
              width={last - first + 1}
              height={1}
              style={{ fill: colorOf(index) }}
            >
              <title>{`Shard ${index}: ${first} to ${last}`}</title>
            </rect>
          )),
        )}
      </svg>
      <div class="actions">
        {shards.map(({ index, ranges }) => (
          <span key={index}>
            <span style={{ color: colorOf(index) }}>■</span> Shard {index}:{" "}
            {ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0)} slots
          </span>
        ))}
      </div>
    </figure>
  );
}
