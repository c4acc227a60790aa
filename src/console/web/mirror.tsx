import type { MirrorView } from "../views.ts";
import { useLive } from "./api.ts";
import { Badge, type Columns, Loaded, Table } from "./parts.tsx";

/** Each answer reads every marked object. */
const EVERY_MS = 5000;
const MAX_COLUMNS = 24;

type Source = MirrorView["sources"][number];

const namespaceOf = (key = ""): string => key.split("/")[0] ?? "";

export function Mirror({ scope }: { scope: string }) {
  return (
    <>
      <h1>Mirror</h1>
      <Loaded live={useLive<MirrorView>(`/mirror${scope}`, EVERY_MS)}>
        {(view) => (
          <>
            {view.isPartial && (
              <p class="muted">You may not list namespaces, so this shows only your own.</p>
            )}
            <Table rows={view.sources} columns={columnsOf(view)} empty="Nothing is mirrored." />
            <h2>Conflicts and other problems</h2>
            <Table
              rows={view.problems}
              empty="No problems."
              columns={{
                Source: (it) => `${it.kind} ${it.source ?? ""}`,
                Cause: (it) => <Badge word={it.reason} tone="stalled" />,
                "What is wrong, and what to do": (it) => <span class="prose">{it.message}</span>,
              }}
            />
          </>
        )}
      </Loaded>
    </>
  );
}

/** One for each namespace, those with a problem first. */
function columnsOf({ sources, problems }: MirrorView): Columns<Source> {
  const targets = sources.flatMap((it) => it.targets).map(({ target }) => namespaceOf(target));
  const troubled = problems.flatMap(({ target }) => (target ? namespaceOf(target) : []));
  const namespaces = [...new Set([...troubled.sort(), ...targets.sort()])].slice(0, MAX_COLUMNS);
  const cell = (namespace: string) => (row: Source) => {
    const problem = problems.find(
      (it) =>
        it.kind === row.kind && it.source === row.source && namespaceOf(it.target) === namespace,
    );
    if (problem) return <Badge word={problem.reason} tone="stalled" />;
    const found = row.targets.find(({ target }) => namespaceOf(target) === namespace);
    if (!found) return "";
    return found.upToDate ? (
      <Badge word="Current" tone="ready" />
    ) : (
      <Badge word="Behind" tone="reconciling" />
    );
  };
  return {
    Source: (it) => `${it.kind} ${it.source}`,
    "Up to date": (it) =>
      `${it.targets.filter(({ upToDate }) => upToDate).length} of ${it.targets.length}`,
    ...Object.fromEntries(namespaces.map((namespace) => [`${namespace} `, cell(namespace)])),
  };
}
