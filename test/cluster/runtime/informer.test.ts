import { afterEach, beforeEach, expect, test } from "bun:test";
import { ConfigMaps } from "../../../src/kube/builtin.ts";
import { findLogin } from "../../../src/kube/credentials.ts";
import { Informers } from "../../../src/kube/informers.ts";
import { createLogger } from "../../../src/runtime/log.ts";
import { connect } from "../../../src/runtime/process/connect.ts";
import { startApiProxy } from "../../support/api-proxy.ts";
import { apply, clusterScript, kube, newNamespace } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";

let proxy;
let stop;
let namespace;
let informers;

beforeEach(async () => {
  proxy = await startApiProxy();
  stop = new AbortController();
  namespace = await newNamespace("informer");
  informers = new Informers(
    connect(findLogin({ kubeconfig: proxy.kubeconfig })),
    createLogger({ level: "error", format: "text" }),
  );
});

afterEach(() => {
  stop.abort();
  proxy[Symbol.dispose]();
});

const create = (name, labels = { seen: "yes" }) =>
  kube.create(ConfigMaps, { metadata: { namespace, name, labels }, data: { name } });

async function watching(options = {}) {
  const informer = informers.watch(
    ConfigMaps,
    { namespace, labelSelector: "seen", ...options },
    stop.signal,
  );
  const changes = [];
  informer.subscribe((next, previous) => {
    changes.push(
      `${next ? (previous ? "update" : "add") : "delete"} ${(next ?? previous).metadata.name}`,
    );
  }, stop.signal);
  await informer.whenSynced();
  await eventually(() => proxy.openWatches > 0);
  return { informer, changes };
}

test("lists in pages, follows its selector and keeps its indexes", async () => {
  await Promise.all([create("a"), create("b"), create("c"), create("unseen", {})]);
  const { informer } = await watching({ pageSize: 2 });
  const bySeen = informer.index(({ metadata }) => [metadata.labels.seen], stop.signal);
  expect(bySeen("yes")).toHaveLength(3);
  await kube.patch(
    ConfigMaps,
    { namespace, name: "a" },
    { metadata: { labels: { seen: "twice" } } },
  );
  await kube.patch(ConfigMaps, { namespace, name: "b" }, { metadata: { labels: { seen: null } } });
  await eventually(() => informer.size === 2);
  expect(
    [bySeen("yes"), bySeen("twice")].map((found) => found.map(({ data }) => data.name)),
  ).toEqual([["c"], ["a"]]);
});

test("metadata-only mode holds no values, not even kubectl's copy of them", async () => {
  await apply(namespace, {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "a", labels: { seen: "yes" } },
    data: { key: "hunter2" },
  });
  const { informer } = await watching({ metadataOnly: true });
  expect(informer.size).toBe(1);
  expect(JSON.stringify(informer.list())).not.toContain("hunter2");
});

test("a silent watch is replaced, and the missed change arrives", async () => {
  const { informer } = await watching({ watchSeconds: 3 });
  proxy.silenceWatches();
  await create("missed");
  expect((await eventually(() => informer.get({ namespace, name: "missed" }))).data).toEqual({
    name: "missed",
  });
});

test("after 410 it lists again, and reports what went or was replaced meanwhile", async () => {
  const [gone, reborn] = await Promise.all([create("gone"), create("reborn")]);
  const { changes } = await watching();
  changes.length = 0;
  proxy.fault = () => "drop";
  proxy.cutWatches();
  await Promise.all([kube.delete(ConfigMaps, gone), kube.delete(ConfigMaps, reborn)]);
  await create("reborn");
  proxy.fault = ({ isWatch }) => (isWatch ? "expire" : undefined);
  await eventually(() => changes.length >= 3);
  expect(changes).toEqual(["delete gone", "delete reborn", "add reborn"]);
});

test("our own write is not undone by the late events before it", async () => {
  const { informer, changes } = await watching();
  proxy.watchDelayMs = 500;
  await create("a");
  informer.absorb(
    await kube.patch(ConfigMaps, { namespace, name: "a" }, { data: { name: "newer" } }),
  );
  await create("marker");
  await eventually(() => informer.size === 2);
  expect(changes).toEqual(["add a", "add marker"]);
  expect(informer.get({ namespace, name: "a" }).data.name).toBe("newer");
});

test("it keeps its objects through a restart of the API server, and says what is wrong", async () => {
  await create("before");
  const { informer } = await watching();
  await clusterScript("stop-apiserver");
  try {
    await eventually(() => informer.problem);
    expect(informer.size).toBe(1);
  } finally {
    await clusterScript("start-apiserver");
  }
  await eventually(() => create("after"));
  await eventually(() => informer.size === 2 && informer.problem === undefined);
});

test("an informer is shared, and stops with its last user", async () => {
  const [first, second] = [new AbortController(), new AbortController()];
  const informer = informers.watch(ConfigMaps, { namespace }, first.signal);
  expect(informers.watch(ConfigMaps, { namespace }, second.signal)).toBe(informer);
  first.abort();
  await create("a");
  await eventually(() => informer.get({ namespace, name: "a" }) && proxy.openWatches === 1);
  second.abort();
  await eventually(() => proxy.openWatches === 0);
});
