// Pools, the list, the history and templates.

import type { BuildView, EndedRow, PoolView, SandboxRow, UsageRow } from "../views.ts";
import { hrefOf, pathOf, useQueryState } from "./address.ts";
import { useLive } from "./api.ts";
import { bytes, pairs, seconds, when } from "./format.ts";
import {
  Badge,
  Bars,
  type Columns,
  HealthBadge,
  Loaded,
  Log,
  Searchable,
  Table,
  Tabs,
  toneOf,
} from "./parts.tsx";
import { OneSandbox } from "./sandbox.tsx";

const HOUR_MS = 3_600_000;
const HISTORY_EVERY_MS = 5000;
const HISTORY_ROWS = 2000;
const TABS = { pools: "Pools", list: "Sandboxes", history: "History", templates: "Templates" };

export function Sandboxes({ scope, rest }: { scope: string; rest: string[] }) {
  const [tab = "pools", ...more] = rest;
  const [id, view] = more;
  if (tab === "list" && id) return <OneSandbox key={id} id={id} view={view} />;
  return (
    <>
      <h1>Sandboxes</h1>
      <Tabs label="Sandboxes" base={["sandboxes"]} titles={TABS} current={tab} />
      {tab === "pools" && <Pools scope={scope} />}
      {tab === "list" && <List scope={scope} />}
      {tab === "history" && <History scope={scope} />}
      {tab === "templates" && <Templates scope={scope} chosen={more} />}
    </>
  );
}

function Pools({ scope }: { scope: string }) {
  const usage = useLive<{ items: UsageRow[] }>(`/usage${scope}&by=hour`, HISTORY_EVERY_MS);
  return (
    <>
      <Loaded live={useLive<PoolView[]>(`/pools${scope}`)}>
        {(pools) => (
          <Table
            rows={pools}
            empty="No pools. Apply a SandboxPool to make one."
            columns={{
              Pool: (it) => `${it.namespace}/${it.name}`,
              Status: (it) => <HealthBadge health={it.health} />,
              Warm: (it) => `${it.warm} of ${it.warmTarget}`,
              Running: (it) => it.running,
              "Paused in a Pod": (it) => it.paused,
              Capacity: (it) => (
                <meter aria-label="Pods in use" max={it.max} value={it.running + it.paused} />
              ),
              Detail: (it) => <span class="prose">{it.health.message}</span>,
            }}
          />
        )}
      </Loaded>
      <h2>Ended in the last day</h2>
      <Loaded live={usage}>
        {({ items }) => {
          const hourly = (field: "sandboxes" | "runningSeconds" | "cpuSeconds") =>
            Array.from({ length: 24 }, (_, i) => {
              const hour = new Date(Math.floor(Date.now() / HOUR_MS - 23 + i) * HOUR_MS);
              const row = items.find(({ group }) => Date.parse(group[0] ?? "") === hour.getTime());
              const label = hour.toLocaleTimeString([], { timeStyle: "short" });
              return { label, value: row?.[field] ?? 0 };
            });
          return (
            <div class="cards">
              <Bars title="Sandboxes" bars={hourly("sandboxes")} format={String} />
              <Bars title="Running time" bars={hourly("runningSeconds")} format={seconds} />
              <Bars title="CPU time" bars={hourly("cpuSeconds")} format={seconds} />
            </div>
          );
        }}
      </Loaded>
    </>
  );
}

const LIST: Columns<SandboxRow> = {
  Id: ({ sandboxId }) => (
    <a class="id" href={hrefOf("sandboxes", "list", sandboxId)}>
      {sandboxId}
    </a>
  ),
  Pool: (it) => `${it.namespace}/${it.poolName}`,
  Status: (it) => <Badge word={it.status} />,
  Key: (it) => it.keyName ?? it.key,
  Started: (it) => when(it.claimedAt),
  Deadline: (it) => when(it.deadline),
  Metadata: (it) => <span class="prose">{pairs(it.metadata)}</span>,
};

function textOfRow(it: SandboxRow): string {
  const pool = `${it.namespace}/${it.poolName}`;
  return [it.sandboxId, pool, it.status, it.key, it.keyName, pairs(it.metadata)].join(" ");
}

function List({ scope }: { scope: string }) {
  return (
    <Loaded live={useLive<SandboxRow[]>(`/sandboxes${scope}`)}>
      {(rows) => (
        <Searchable rows={rows} columns={LIST} textOf={textOfRow} empty="No sandbox is running." />
      )}
    </Loaded>
  );
}

const HISTORY: Columns<EndedRow> = {
  Id: (it) => <span class="id">{it.sandboxId}</span>,
  Pool: (it) => `${it.namespace}/${it.pool}`,
  Key: (it) => it.keyName ?? it.key,
  Ended: (it) => when(it.endedAt),
  Ran: (it) => seconds(it.runningSeconds),
  CPU: (it) => seconds(it.cpuSeconds),
  "Peak memory": (it) => bytes(it.peakMemory),
  Why: ({ reason, status, message, oomKills }) => (
    <span class="prose">
      <Badge word={reason} tone={oomKills ? "stalled" : toneOf(status)} />{" "}
      {status === "Failed" ? message : !!oomKills && `Processes killed for memory: ${oomKills}`}
    </span>
  ),
  Metadata: (it) => <span class="prose">{pairs(it.metadata)}</span>,
};

function textOfEnded(it: EndedRow): string {
  const pool = `${it.namespace}/${it.pool}`;
  return [it.sandboxId, pool, it.status, it.reason, it.key, it.keyName, pairs(it.metadata)].join(
    " ",
  );
}

function History({ scope }: { scope: string }) {
  const [since, setSince] = useQueryState("since", "24h");
  const path = `/history${scope}&${new URLSearchParams({ since, limit: String(HISTORY_ROWS) })}`;
  return (
    <>
      <select
        aria-label="Period"
        class="period"
        value={since}
        onChange={({ currentTarget }) => setSince(currentTarget.value)}
      >
        <option value="1h">Last hour</option>
        <option value="24h">Last day</option>
        <option value="168h">Last week</option>
        <option value="720h">Last 30 days</option>
      </select>
      <Loaded live={useLive<{ items: EndedRow[]; more: boolean }>(path, HISTORY_EVERY_MS)}>
        {({ items, more }) => (
          <>
            <Searchable
              rows={items}
              columns={HISTORY}
              textOf={textOfEnded}
              empty="No sandbox has ended."
            />
            {more && (
              <p class="muted">
                These are the last {HISTORY_ROWS}. davit sandbox history searches them all.
              </p>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

function Templates({ scope, chosen }: { scope: string; chosen: string[] }) {
  const log = useLive<string[]>(chosen.length === 2 ? pathOf("builds", ...chosen) : undefined);
  return (
    <>
      <Loaded live={useLive<BuildView[]>(`/builds${scope}`)}>
        {(builds) => (
          <Table
            rows={builds}
            empty="No templates. Build one with Template.build of an E2B SDK."
            columns={{
              Template: (it) => `${it.namespace}/${it.template}`,
              Build: ({ namespace, name }) => (
                <a
                  class="id"
                  href={hrefOf("sandboxes", "templates", namespace, name)}
                  aria-current={name === chosen[1]}
                >
                  {name}
                </a>
              ),
              State: (it) => <Badge word={it.state} />,
              Tags: (it) => it.tags.join(", "),
              Begun: (it) => when(it.createdAt),
            }}
          />
        )}
      </Loaded>
      {chosen.length === 2 && (
        <>
          <h2>Build log</h2>
          <Loaded live={log}>{(lines) => <Log lines={lines} />}</Loaded>
        </>
      )}
    </>
  );
}
