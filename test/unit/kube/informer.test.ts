import { expect, test } from "bun:test";
import { ConfigMaps, Nodes } from "../../../src/kube/builtin.ts";
import { Informer } from "../../../src/kube/informer.ts";
import { ApiError, Transport } from "../../../src/kube/transport.ts";
import { settle } from "../../support/clock.ts";
import { FakeApi } from "../../support/fake-api.ts";

const ref = (name) => ({ namespace: "n", name });
const put = (kube, name, value = "") =>
  kube.apply(ConfigMaps, { metadata: ref(name), data: { value } });
const expired = () => Promise.reject(new ApiError(410, "Expired", "too old"));

async function start(api, options) {
  const { context, client } = api.process();
  const informer = context.watch(ConfigMaps, options);
  const seen = [];
  informer.subscribe(
    (next, previous) => seen.push(`${(next ?? previous).metadata.name}=${next?.data.value}`),
    context.signal,
  );
  await settle();
  return { informer, client, seen };
}

test("a watch that lags never takes back a write that was absorbed", async () => {
  using api = new FakeApi();
  const { informer, client, seen } = await start(api);
  client.lagging = true;
  await put(api.kube, "a", "1");
  informer.absorb(await put(api.kube, "a", "2"));
  await put(api.kube, "a", "3");
  await client.catchUp();
  expect(seen).toEqual(["a=2", "a=3"]);
});

test("a reply that comes after the deletion's event does not bring the object back", async () => {
  using api = new FakeApi();
  const { informer } = await start(api);
  const written = await put(api.kube, "a");
  await api.kube.delete(ConfigMaps, written);
  await settle();
  informer.absorb(written);
  expect(informer.size).toBe(0);
});

test("a new list finds what went unseen, and spares what was written while it was under way", async () => {
  using api = new FakeApi();
  const gone = await put(api.kube, "gone");
  const { informer, client } = await start(api);
  client.lagging = true;
  await api.kube.delete(ConfigMaps, gone);
  let hasExpired = false;
  client.intercept = async ({ query }, run) => {
    if (query.watch) return hasExpired ? run() : expired();
    hasExpired = true;
    const list = await run();
    informer.absorb(await put(api.kube, "late"));
    return list;
  };
  await api.clock.advance(31_000);
  expect(informer.list().map(({ metadata }) => metadata.name)).toEqual(["late"]);
});

test("a confined informer holds its namespaces, and asks for nothing of the whole cluster", async () => {
  using api = new FakeApi();
  const { context, client } = api.process();
  const kube = context.kube.within({ namespaces: ["n", "m"] });
  for (const namespace of ["n", "m", "other"])
    await api.kube.create(ConfigMaps, { metadata: { namespace, name: "a" } });
  const paths = [];
  client.intercept = (request, run) => {
    paths.push(request.path);
    return run();
  };
  const [maps, nodes] = [ConfigMaps, Nodes].map((kind) => new Informer(kind, {}, context.log));
  for (const informer of [maps, nodes]) void informer.run(kube);
  await Promise.all([maps.whenSynced(), nodes.whenSynced()]);
  expect(await nodes.getOrFetch(kube, { name: "node" })).toBeUndefined();
  expect(
    maps
      .list()
      .map(({ metadata }) => metadata.namespace)
      .sort(),
  ).toEqual(["m", "n"]);
  expect(new Set(paths)).toEqual(
    new Set(["n", "m"].map((it) => `/api/v1/namespaces/${it}/configmaps`)),
  );
});

test("a list that fails halfway removes nothing, and does not count as synced", async () => {
  using api = new FakeApi();
  for (const name of "abc") await put(api.kube, name);
  const { context, client } = api.process();
  client.intercept = ({ query }, run) =>
    query.continue ? Promise.reject(new Error("cut")) : run();
  const informer = context.watch(ConfigMaps, { pageSize: 2 });
  await informer.whenSettled();
  expect([informer.synced, informer.problem, informer.size]).toEqual([false, "cut", 0]);
  client.intercept = (_, run) => run();
  await api.clock.advance(1000);
  expect([informer.synced, informer.problem, informer.size]).toEqual([true, undefined, 3]);
});

test("a watch that goes silent is noticed, and confirms nothing", async () => {
  using api = new FakeApi();
  const { context, client } = api.process();
  const silence = ({ signal }) =>
    new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  client.intercept = (request, run) => (request.query.watch ? silence(request) : run());
  const [informer, listedAt] = [context.watch(ConfigMaps), api.clock.now()];
  await api.clock.advance(36_000);
  expect([informer.problem, informer.confirmedAt]).toEqual(["the watch went silent", listedAt]);
});

test("a list whose page token expires starts again, and holds each object once", async () => {
  using api = new FakeApi();
  for (const name of "abc") await put(api.kube, name);
  const client = api.connect();
  const faults = [expired];
  client.intercept = ({ query }, run) => ((query.continue && faults.shift()) || run)();
  expect([(await client.kube.list(ConfigMaps, { pageSize: 2 })).length, faults]).toEqual([3, []]);
});

test.each([
  [503, { "retry-after": "2" }, 2],
  [429, {}, 2],
  [503, {}, 1],
])("status %d with %j takes %d requests", async (status, headers, count) => {
  let requests = 0;
  using server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    fetch: () => new Response("", ++requests === 1 ? { status, headers } : {}),
  });
  const slept = [];
  const clock = { sleep: async (ms) => slept.push(ms) };
  const transport = new Transport(
    { cluster: { server: server.url.href }, user: {} },
    undefined,
    clock,
  );
  const { status: last } = await transport.send({ path: "/" }).catch((error) => error);
  expect([requests, last]).toEqual([count, count === 2 ? 200 : status]);
  if (headers["retry-after"]) expect(slept).toEqual([2000]);
});
