// Stacks and workspaces.

import type { GraphKind, GraphView } from "../views.ts";
import { hrefOf, pathOf } from "./address.ts";
import { call, useLive } from "./api.ts";
import { Action, Badge, HealthBadge, Loaded, Log, Table, toneOf } from "./parts.tsx";

const BOX = { width: 160, height: 52, gapX: 56, gapY: 16 };
const MAX_LABEL = 18;
const WORDS = {
  stacks: { title: "Stacks", empty: "No stacks. Run davit stack up compose.yaml." },
  workspaces: { title: "Workspaces", empty: "No workspaces. Run davit workspace create." },
};

export function Graphs({ kind, scope, rest }: { kind: GraphKind; scope: string; rest: string[] }) {
  const [namespace, name, workload] = rest;
  const { title, empty } = WORDS[kind];
  const live = useLive<GraphView[]>(
    `/${kind}${namespace ? `?${new URLSearchParams({ namespace })}` : scope}`,
  );
  return (
    <>
      {name && <a href={hrefOf(kind)}>← {title}</a>}
      <h1>{name ? `${namespace}/${name}` : title}</h1>
      <Loaded live={live}>
        {(all) => {
          const one = all.find((it) => it.name === name);
          if (name)
            return one ? (
              <One graph={one} chosen={workload} />
            ) : (
              <p class="empty">It does not exist.</p>
            );
          return (
            <Table
              rows={all}
              empty={empty}
              columns={{
                Name: (it) => (
                  <a href={hrefOf(kind, it.namespace, it.name)}>{`${it.namespace}/${it.name}`}</a>
                ),
                Status: (it) => <HealthBadge health={it.health} />,
                "Ready workloads": ({ workloads }) =>
                  `${workloads.filter(({ state }) => state === "Ready").length} of ${workloads.length}`,
                Detail: (it) => <span class="prose">{it.health.message}</span>,
              }}
            />
          );
        }}
      </Loaded>
    </>
  );
}

function One({ graph, chosen }: { graph: GraphView; chosen: string | undefined }) {
  const { kind, namespace, name, health, isStopped, workloads, endpoints } = graph;
  const path = pathOf(kind, namespace, name);
  const log = useLive<string[]>(chosen && path + pathOf("logs", chosen));
  const open = async (endpoint: string): Promise<void> => {
    const { url } = await call<{ url: string }>(path + pathOf("open", endpoint), "POST");
    if (/^https?:/.test(url)) window.open(url, "_blank", "noreferrer");
  };
  return (
    <>
      <div class="actions">
        <HealthBadge health={health} />
        {isStopped ? (
          <Action key="start" title="Start" run={() => call(`${path}/start`, "POST")} />
        ) : (
          <Action
            key="stop"
            title="Stop"
            loses="Its processes end, and files outside its volumes are lost. Its volumes and addresses stay."
            run={() => call(`${path}/stop`, "POST")}
          />
        )}
        {endpoints.map(({ name, url = "" }) =>
          url.startsWith("http") ? (
            <Action key={name} title={`Open ${name}`} run={() => open(name)} />
          ) : (
            <span key={name} class="id">
              {url}
            </span>
          ),
        )}
      </div>
      <p>{health.message}</p>
      {workloads.length > 0 && <Drawing graph={graph} />}
      <Table
        rows={workloads}
        empty="It runs no workloads."
        columns={{
          Workload: ({ id }) => (
            <a href={hrefOf(kind, namespace, name, id)} aria-current={id === chosen}>
              {id}
            </a>
          ),
          State: (it) => <Badge word={it.state} />,
          Pods: (it) => it.replicas,
          Needs: (it) => it.needs.join(", "),
          Detail: (it) => <span class="prose">{it.note}</span>,
        }}
      />
      {chosen && (
        <>
          <h2>Log of {chosen}</h2>
          <Loaded live={log}>{(lines) => <Log lines={lines} />}</Loaded>
        </>
      )}
    </>
  );
}

/** A column for each stage, so that every edge runs from left to right. */
function Drawing({ graph: { workloads } }: { graph: GraphView }) {
  const stages = Map.groupBy(workloads, ({ stage }) => stage);
  const placed = workloads.map((it) => ({
    ...it,
    x: 1 + it.stage * (BOX.width + BOX.gapX),
    y: 1 + (stages.get(it.stage)?.indexOf(it) ?? 0) * (BOX.height + BOX.gapY),
  }));
  const edges = placed.flatMap((to) =>
    placed
      .filter(({ id }) => to.needs.includes(id))
      .map((from) => {
        const [x, bend, middle] = [from.x + BOX.width, BOX.gapX / 2, BOX.height / 2];
        return `M${x} ${from.y + middle} C${x + bend} ${from.y + middle} ${to.x - bend} ${to.y + middle} ${to.x} ${to.y + middle}`;
      }),
  );
  const width = Math.max(...placed.map(({ x }) => x)) + BOX.width + 1;
  const height = Math.max(...placed.map(({ y }) => y)) + BOX.height + 1;
  return (
    <div class="card scroll">
      <svg class="graph" role="img" aria-label="Start order" width={width} height={height}>
        {edges.map((edge) => (
          <path key={edge} d={edge} />
        ))}
        {placed.map(({ id, state, replicas, x, y }) => (
          <g key={id} class={toneOf(state)} transform={`translate(${x} ${y})`}>
            <rect width={BOX.width} height={BOX.height} rx={8} />
            <text x={12} y={22} class="name">
              {id.length > MAX_LABEL ? `${id.slice(0, MAX_LABEL - 1)}…` : id}
            </text>
            <text x={12} y={40}>{`${state} ${replicas}`}</text>
          </g>
        ))}
      </svg>
    </div>
  );
}
