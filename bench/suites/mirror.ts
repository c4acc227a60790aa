// Mirroring beside a bare client that makes the same writes, and the memory that it takes.

import { ConfigMaps, Namespaces, Secrets } from "../../src/kube/builtin.ts";
import { KUBEMIRROR as K } from "../../src/kube/copies.ts";
import { Informers } from "../../src/kube/informers.ts";
import { pathOf, type Resource } from "../../src/kube/resource.ts";
import { inParallel } from "../../src/lib/parallel.ts";
import { MIRROR_WORKERS } from "../../src/mirror/controllers/mirror-controller.ts";
import { clientOf, kube } from "../../test/support/cluster.ts";
import { type Davit, startDavit } from "../../test/support/davit.ts";
import { eventually } from "../../test/support/eventually.ts";
import { budget, compare, interleave, type Measure, type Row } from "../suite.ts";

const HOME = "mirror-bench";
const LABEL = "mirror-bench";
const DATA = { value: "x".repeat(200) };
const ROUNDS = 5;
const SETTLE_MS = 12_000;

interface Load {
  readonly namespaces: readonly string[];
  readonly sources: number;
}

export const measure: Measure = async ({ gate }) => {
  const namespaces = Array.from({ length: gate ? 100 : 200 }, (_, i) => `${HOME}-${i}`);
  // The namespaces stay: deleting them would keep the namespace controller busy for minutes.
  await withWorkers([HOME, ...namespaces], async (name) => {
    if (!(await kube.get(Namespaces, { name })))
      await kube.create(Namespaces, { metadata: { name } });
    await eventually(() => kube.get(ConfigMaps, { namespace: name, name: "kube-root-ca.crt" }));
  });
  const load = { namespaces, sources: 5 };
  try {
    const rows = await againstBareClient(load);
    return gate ? rows : [...rows, ...(await atScale(load)), ...(await besideUnrelatedSecrets())];
  } finally {
    await clear(ConfigMaps, [HOME, ...namespaces]);
    await clear(Secrets, [HOME]);
  }
};

async function againstBareClient(load: Load): Promise<Row[]> {
  const mirrors = load.namespaces.length * load.sources;
  const unmeasured = { rssMb: 0, addedMb: 0, againMs: 0 };
  const { davit, bare, watching } = await interleave(ROUNDS, {
    davit: () => mirrorOnce(load, { again: true }),
    bare: async () => ({ ms: await writeBare(load), ...unmeasured }),
    watching: async () => ({ ms: await writeBare(load, { watch: true }), ...unmeasured }),
  });
  const common = {
    name: `${mirrors.toLocaleString("en")} mirrors over ${load.namespaces.length} namespaces`,
    unit: "ms",
    to: { label: "bare client", values: bare.map(({ ms }) => ms) },
  };
  return [
    compare({
      ...common,
      of: { label: "davit, just started", values: davit.map(({ ms }) => ms) },
      target: { atMost: 1.25 },
      gate: { atMost: 2.5 },
    }),
    compare({
      ...common,
      of: { label: "davit, its second batch", values: davit.map(({ againMs }) => againMs) },
      target: { atMost: 1.25 },
    }),
    // Any controller that repairs its mirrors has the API server send each of them back.
    compare({
      ...common,
      of: { label: "bare client with a watch", values: watching.map(({ ms }) => ms) },
    }),
    compare({
      name: `RSS with ${mirrors.toLocaleString("en")} mirrors`,
      unit: "MB",
      of: { label: "davit", values: davit.map(({ rssMb }) => rssMb) },
      to: budget(100, ROUNDS),
      target: { atMost: 1 },
      gate: { atMost: 1.1 },
    }),
  ];
}

async function atScale(load: Load): Promise<Row[]> {
  const small = await mirrorOnce(load, { restart: true });
  const large = await mirrorOnce({ ...load, sources: load.sources * 10 });
  return (["ms", "addedMb"] as const).map((figure) =>
    compare({
      name: `${figure === "ms" ? "Time" : "Added memory"} at ten times the mirrors`,
      unit: figure === "ms" ? "ms" : "MB",
      of: { label: "10,000 mirrors", values: [large[figure]] },
      to: { label: "1,000 mirrors", values: [small[figure]] },
      target: { atMost: 10 },
    }),
  );
}

async function besideUnrelatedSecrets(): Promise<Row[]> {
  await using watching = await start();
  await Bun.sleep(SETTLE_MS);
  const before = watching.rssMb();
  const data = { value: Buffer.alloc(4096, "s").toString("base64") };
  await withWorkers([...Array(10_000).keys()], (i) => {
    const metadata = { name: `unrelated-${i}`, namespace: HOME, labels: { [LABEL]: "" } };
    // What `kubectl apply` sends: the whole Secret once more, in an annotation.
    const applied = JSON.stringify({ apiVersion: "v1", kind: "Secret", metadata, data });
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": applied };
    return kube.create(Secrets, { metadata: { ...metadata, annotations }, data });
  });
  await using listing = await start();
  await Bun.sleep(SETTLE_MS);
  return Object.entries({ "made while davit runs": watching, "there at its start": listing }).map(
    ([when, davit]) =>
      compare({
        name: `RSS added by 10,000 unrelated Secrets, ${when}`,
        unit: "MB",
        of: { label: "davit", values: [davit.rssMb() - before] },
        to: budget(20, 1),
        target: { atMost: 1 },
      }),
  );
}

async function start(): Promise<Davit> {
  const mirror = { dialects: ["kubemirror", "reflector", "replicator"] };
  const davit = await startDavit({ config: { controllers: ["mirror"], mirror } });
  const state = { state: "fully-registered" };
  await eventually(async () => (await davit.metric("davit_mirror_kind_state", state)) === 2);
  return davit;
}

async function mirrorOnce(load: Load, { restart = false, again = false } = {}) {
  await using davit = await start();
  const idleMb = davit.rssMb();
  const ms = await mirrorBatch(davit, load, 0);
  const rssMb = davit.rssMb();
  const againMs = again ? await mirrorBatch(davit, load, 1) : 0;
  if (restart) await expectNoWrites(davit, (load.namespaces.length + 1) * load.sources);
  await davit.stop();
  if (restart) {
    await using successor = await start();
    await expectNoWrites(successor, 0);
  }
  await clear(ConfigMaps, [HOME, ...load.namespaces]);
  return { ms, againMs, rssMb, addedMb: rssMb - idleMb };
}

/** Creates the sources, and returns how long their mirrors took. Batches count from 0. */
async function mirrorBatch(davit: Davit, load: Load, batch: number): Promise<number> {
  const mirrors = load.namespaces.length * load.sources;
  const started = performance.now();
  await withWorkers([...Array(load.sources).keys()], (i) =>
    kube.create(ConfigMaps, {
      metadata: {
        name: `copy-${batch}-${i}`,
        namespace: HOME,
        labels: { [`${K}enabled`]: "true", [LABEL]: "" },
        annotations: { [`${K}sync`]: "true", [`${K}target-namespaces`]: `${HOME}-*` },
      },
      data: DATA,
    }),
  );
  // Each scrape costs davit time, so the next is put off until half of the rest should be done.
  for (let waitMs = 100; performance.now() - started < 120_000; ) {
    await Bun.sleep(waitMs);
    const created = await davit.metricOrZero("davit_mirror_writes_total", { action: "create" });
    const [done, ms] = [created - batch * mirrors, performance.now() - started];
    if (done >= mirrors) return ms;
    waitMs = Math.min(Math.max(((ms / (done + 1)) * (mirrors - done)) / 2, 10), mirrors / 4);
  }
  throw new Error("the mirrors did not converge");
}

async function expectNoWrites(davit: Davit, earlier: number): Promise<void> {
  await Bun.sleep(4000);
  const writes = (await davit.writes()) - earlier;
  if (writes > 0) throw new Error(`davit made ${writes} writes that it did not need`);
}

/** Its objects are shaped like mirrors, marks and all. */
async function writeBare({ namespaces, sources }: Load, { watch = false } = {}): Promise<number> {
  const labels = { [LABEL]: "", [`${K}managed-by`]: "bench", [`${K}mirror`]: "true" };
  const annotations = {
    [`${K}source-namespace`]: HOME,
    [`${K}source-name`]: "copy-0",
    [`${K}source-uid`]: crypto.randomUUID(),
    [`${K}source-resource-version`]: "10000",
    [`${K}last-sync-time`]: "2026-01-01T00:00:00Z",
    "davit.dev/mirror-of": `${HOME}/copy-0`,
    "davit.dev/mirror-record": "x".repeat(105),
  };
  const targets = [...Array(sources).keys()].flatMap((i) =>
    namespaces.map((namespace) => ({ namespace, name: `copy-${i}`, labels, annotations })),
  );
  // Like each round's new davit, it has yet to open its connections.
  const client = clientOf();
  const stop = new AbortController();
  const informers = new Informers(client, console);
  if (watch) await informers.watch(ConfigMaps, { metadataOnly: true }, stop.signal).whenSynced();
  const started = performance.now();
  await withWorkers(targets, (metadata) => client.create(ConfigMaps, { metadata, data: DATA }));
  const ms = performance.now() - started;
  stop.abort();
  client.transport.close();
  await clear(ConfigMaps, namespaces);
  return ms;
}

async function clear(resource: Resource, namespaces: readonly string[]): Promise<void> {
  await withWorkers(namespaces, async (namespace) => {
    const request = { method: "DELETE", path: pathOf(resource, { namespace }) };
    // One request deletes one page, which keeps each well within the server's deadline.
    const query = { labelSelector: LABEL, limit: 500 };
    for (let isMore = true; isMore; ) {
      const { items } = (await (await kube.send({ ...request, query })).json()) as { items?: [] };
      isMore = (items?.length ?? 0) >= query.limit;
    }
  });
}

function withWorkers<T>(items: readonly T[], run: (item: T) => Promise<unknown>) {
  return inParallel(items, MIRROR_WORKERS, run);
}
