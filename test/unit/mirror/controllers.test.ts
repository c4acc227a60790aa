// The source and mirror controllers together, with their watches held back where a race needs it.

import { expect, test } from "bun:test";
import { ConfigMaps, Namespaces } from "../../../src/kube/builtin.ts";
import { Registration } from "../../../src/mirror/controllers/registration.ts";
import { SYNC_STATUS } from "../../../src/mirror/dialects/kubemirror.ts";
import { settle } from "../../support/clock.ts";
import { FakeApi } from "../../support/fake-api.ts";
import { policyWith, source } from "./fixtures.ts";

const at = (namespace) => ({ namespace, name: "x" });

async function start(api, targets = "away") {
  for (const name of ["home", "away"]) await api.kube.create(Namespaces, { metadata: { name } });
  await api.kube.create(ConfigMaps, { ...source(targets), data: { key: "1" } });
  return restart(api);
}

async function restart(api, prepare = () => {}) {
  const process = api.process();
  const { leader } = process;
  prepare(process.client);
  const namespaces = leader.watch(Namespaces);
  const registration = new Registration({
    leader,
    resource: ConfigMaps,
    policy: policyWith(),
    namespaces,
    scanIntervalMs: 60_000,
  });
  await registration.complete();
  await api.clock.advance(1000);
  return process;
}

const dataIn = async ({ kube }, namespace) => (await kube.get(ConfigMaps, at(namespace)))?.data.key;
const edit = ({ kube }, namespace, key) => kube.patch(ConfigMaps, at(namespace), { data: { key } });
const isMirrorWrite = ({ method, path }) => method && path.includes("/away/");

test("a source is reported on once its targets are tried, and then nothing is written", async () => {
  using api = new FakeApi();
  const first = await start(api);
  expect((await api.kube.get(ConfigMaps, at("home"))).metadata.annotations[SYNC_STATUS]).toBe(
    "reconciled:1,errors:0",
  );
  first.stop();
  const { client } = await restart(api);
  await api.clock.advance(120_000);
  expect([await dataIn(api, "away"), client.writes("configmaps")]).toEqual(["1", []]);
});

test("a source that changes while its mirror is being written ends with the later value", async () => {
  using api = new FakeApi();
  const { client } = await start(api);
  const release = client.hold(isMirrorWrite);
  await edit(api, "home", "2");
  await settle();
  await edit(api, "home", "3");
  await settle();
  await release();
  await api.clock.advance(1000);
  expect(await dataIn(api, "away")).toBe("3");
});

test("an edit right behind our own write is not taken for its echo", async () => {
  using api = new FakeApi();
  const { client } = await start(api);
  client.intercept = async (request, run) => {
    const reply = await run();
    if (!isMirrorWrite(request)) return reply;
    client.intercept = (_, next) => next();
    await edit(api, "away", "tampered");
    await settle();
    return reply;
  };
  await edit(api, "home", "2");
  await api.clock.advance(1000);
  expect(await dataIn(api, "away")).toBe("2");
});

test("a namespace that appears while its source is being read gets its mirror", async () => {
  using api = new FakeApi();
  const { client } = await start(api, "away,late");
  const release = client.hold(({ method, path }) => !method && path.endsWith("/home/configmaps/x"));
  await edit(api, "home", "2");
  await settle();
  await api.kube.create(Namespaces, { metadata: { name: "late" } });
  await settle();
  await release();
  await api.clock.advance(1000);
  expect(await dataIn(api, "late")).toBe("2");
});

test("a mirror whose source went unseen stays while the source cannot be read, and then goes", async () => {
  using api = new FakeApi();
  (await start(api)).stop();
  await api.kube.delete(ConfigMaps, await api.kube.get(ConfigMaps, at("home")));
  const { client } = await restart(api, (it) => {
    it.intercept = ({ path }, run) =>
      path.includes("/home/") ? Promise.reject(new Error("cut")) : run();
  });
  expect(await dataIn(api, "away")).toBe("1");
  client.intercept = (_, run) => run();
  await api.clock.advance(60_000);
  expect(await dataIn(api, "away")).toBeUndefined();
});
