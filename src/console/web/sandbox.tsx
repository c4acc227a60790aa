// One sandbox.

import type { ActivityView, SandboxDetail } from "../views.ts";
import { hrefOf, pathOf, useQueryState } from "./address.ts";
import { call, send, useLive } from "./api.ts";
import { bytes, pairs, when } from "./format.ts";
import { Action, Badge, Bars, Loaded, Log, Table, Tabs } from "./parts.tsx";
import { Terminal } from "./terminal.tsx";

const TABS = {
  usage: "CPU and memory",
  terminal: "Terminal",
  files: "Files",
  ports: "Ports",
  logs: "Logs",
};
const SHOWN_SAMPLES = 60;
const FILES_EVERY_MS = 5000;

export function OneSandbox({ id, view = "usage" }: { id: string; view?: string | undefined }) {
  const path = pathOf("sandboxes", id);
  return (
    <>
      <a href={hrefOf("sandboxes", "list")}>← Sandboxes</a>
      <h1 class="id">{id}</h1>
      <Loaded live={useLive<SandboxDetail>(path)}>
        {(it) => (
          <>
            <Summary sandbox={it} path={path} />
            <Tabs label="Sandbox" base={["sandboxes", "list", id]} titles={TABS} current={view} />
            {it.status === "Running" ? (
              <Inside sandbox={it} path={path} view={view} />
            ) : (
              <p class="empty">{it.failureMessage ?? `It is ${it.status.toLowerCase()}.`}</p>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

function Summary({ sandbox: it, path }: { sandbox: SandboxDetail; path: string }) {
  const facts = {
    Pool: `${it.namespace}/${it.poolName}`,
    Template: it.template,
    Pod: it.podName,
    Node: it.nodeName,
    Image: Object.values(it.containerImages).join(", "),
    Started: when(it.claimedAt),
    Deadline: it.deadline && when(it.deadline),
    "Its pause keeps": it.pauseKeeps,
    Metadata: pairs(it.metadata),
  };
  const snapshot = async () =>
    `Saved as ${(await call<{ snapshotId: string }>(`${path}/snapshots`, "POST")).snapshotId}.`;
  const kill = async () => {
    await call(path, "DELETE");
    location.assign(hrefOf("sandboxes", "list"));
  };
  const verb = it.status === "Paused" ? "Resume" : "Pause";
  return (
    <>
      <div class="actions">
        <Badge word={it.nodeLost ? "NodeLost" : it.status} />
        <Action title={verb} run={() => call(`${path}/${verb.toLowerCase()}`, "POST")} />
        <Action title="Snapshot" run={snapshot} />
        <Action
          title="Kill"
          loses="Its processes end and its files are lost for good. Its snapshots and volumes stay."
          run={kill}
        />
      </div>
      <dl>
        {Object.entries(facts).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ),
        )}
      </dl>
    </>
  );
}

function Inside({ sandbox, path, view }: { sandbox: SandboxDetail; path: string; view: string }) {
  if (view === "terminal") return <Terminal path={`${path}/terminal`} />;
  if (view === "files") return <Files path={path} />;
  if (view === "logs") return <Logs path={path} />;
  return view === "ports" ? <Ports sandbox={sandbox} /> : <Usage path={path} />;
}

function Ports({ sandbox: { endpoints, portUrl } }: { sandbox: SandboxDetail }) {
  const [port, setPort] = useQueryState("port", "8080");
  const declared = Object.entries(endpoints).map(([name, { url }]) => ({ name, url }));
  const asked = /^\d{1,5}$/.test(port)
    ? [{ name: port, url: portUrl.replace("{port}", port) }]
    : [];
  return (
    <>
      <label class="actions">
        Any port
        <input
          type="number"
          min={1}
          max={65_535}
          value={port}
          onInput={({ currentTarget }) => setPort(currentTarget.value)}
        />
      </label>
      <Table
        rows={[...declared, ...asked.filter(({ url }) => !declared.some((it) => it.url === url))]}
        empty="Its pool declares no ports."
        columns={{
          Port: ({ name }) => name,
          Address: ({ url }) => (
            <a href={url} target="_blank" rel="noreferrer">
              {url}
            </a>
          ),
        }}
      />
      <p class="muted">The ports of a private sandbox need its token, or a key.</p>
    </>
  );
}

function Usage({ path }: { path: string }) {
  return (
    <Loaded live={useLive<ActivityView>(`${path}/activity`)}>
      {({ samples }) => {
        const last = samples.at(-1);
        if (!last) return <p class="empty">Its agent takes a sample every five seconds.</p>;
        const series = (field: "cpu_used_pct" | "mem_used") =>
          Array.from({ length: SHOWN_SAMPLES }, (_, i) => {
            const back = SHOWN_SAMPLES - 1 - i;
            const label = new Date((last.ts - 5 * back) * 1000).toLocaleTimeString();
            return { label, value: Number(samples.at(-1 - back)?.[field] ?? 0) };
          });
        return (
          <div class="cards">
            <Bars title="CPU" bars={series("cpu_used_pct")} max={100} format={(it) => `${it}%`} />
            <Bars
              title={`Memory, of ${bytes(last.mem_total)}`}
              bars={series("mem_used")}
              format={bytes}
            />
          </div>
        );
      }}
    </Loaded>
  );
}

function Logs({ path }: { path: string }) {
  const stamp = (at: number) => new Date(at).toLocaleTimeString();
  return (
    <>
      <h2>Commands</h2>
      <Loaded live={useLive<ActivityView>(`${path}/activity`)}>
        {({ events }) => (
          <Log lines={events.map(({ at, message }) => `${stamp(at)}  ${message}`)} />
        )}
      </Loaded>
      <h2>Container</h2>
      <Loaded live={useLive<{ entries: { log: string }[] }>(`${path}/logs?lines=300`)}>
        {({ entries }) => <Log lines={entries.map(({ log }) => log)} />}
      </Loaded>
    </>
  );
}

interface FileEntry {
  readonly name: string;
  readonly path: string;
  readonly type: string;
  readonly size?: string;
  readonly owner?: string;
  readonly permissions?: string;
  readonly modifiedTime?: string;
}

function Files({ path }: { path: string }) {
  const [folder, setFolder] = useQueryState("path", "/");
  const at = (what: string, file: string) =>
    `${path}/${what}?${new URLSearchParams({ path: file })}`;
  const download = async ({ name, path: file }: FileEntry): Promise<void> => {
    const href = URL.createObjectURL(await (await send(at("file", file))).blob());
    Object.assign(document.createElement("a"), { href, download: name }).click();
    URL.revokeObjectURL(href);
  };
  return (
    <>
      <div class="actions">
        <button
          type="button"
          disabled={folder === "/"}
          onClick={() => setFolder(folder.replace(/\/[^/]*$/, "") || "/")}
        >
          Up
        </button>
        <span class="id">{folder}</span>
      </div>
      <Loaded live={useLive<{ entries?: FileEntry[] }>(at("folder", folder), FILES_EVERY_MS)}>
        {({ entries = [] }) => (
          <Table
            rows={entries}
            empty="This folder is empty."
            columns={{
              Name: (it) =>
                it.type === "FILE_TYPE_DIRECTORY" ? (
                  <button type="button" class="link" onClick={() => setFolder(it.path)}>
                    {it.name}/
                  </button>
                ) : (
                  it.name
                ),
              Size: (it) => it.type === "FILE_TYPE_FILE" && bytes(Number(it.size ?? 0)),
              Owner: (it) => it.owner,
              Mode: (it) => <span class="id">{it.permissions}</span>,
              Changed: (it) => when(it.modifiedTime),
              Copy: (it) =>
                it.type === "FILE_TYPE_FILE" && (
                  <Action title="Download" run={() => download(it)} />
                ),
            }}
          />
        )}
      </Loaded>
    </>
  );
}
