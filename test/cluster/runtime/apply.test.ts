import { afterAll, expect, test } from "bun:test";
import {
  ConfigMaps,
  Deployments,
  Secrets,
  Services,
  secretData,
} from "../../../src/kube/builtin.ts";
import { findLogin } from "../../../src/kube/credentials.ts";
import { Informers } from "../../../src/kube/informers.ts";
import { createLogger } from "../../../src/runtime/log.ts";
import { applyOwned } from "../../../src/runtime/ownership/apply.ts";
import { MANAGED } from "../../../src/runtime/ownership/marks.ts";
import { connect } from "../../../src/runtime/process/connect.ts";
import { startApiProxy } from "../../support/api-proxy.ts";
import { kube, newNamespace } from "../../support/cluster.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";

const namespace = await newNamespace("apply");
const owner = { kind: "Stack", metadata: { namespace, name: "shop" } };
const proxy = await startApiProxy();
const client = connect(findLogin({ kubeconfig: proxy.kubeconfig }));
const stop = new AbortController();
const writes = () =>
  proxy.requests.filter(({ method, url }) => method !== "GET" && !url.includes("dryRun")).length;

afterAll(() => {
  stop.abort();
  proxy[Symbol.dispose]();
});

async function freshCache(resource, options = {}) {
  const informers = new Informers(client, createLogger({ level: "error", format: "text" }));
  const cache = informers.watch(
    resource,
    { namespace, labelSelector: MANAGED, ...options },
    stop.signal,
  );
  await cache.whenSynced();
  return cache;
}

test("an object is created in one request, and a dropped field is removed", async () => {
  const cache = await freshCache(ConfigMaps);
  const metadata = { namespace, name: "settings" };
  const before = proxy.requests.filter(({ isWatch }) => !isWatch).length;
  await applyOwned(client, ConfigMaps, { metadata, data: { a: "1", b: "2" } }, { owner, cache });
  expect(proxy.requests.filter(({ isWatch }) => !isWatch).length - before).toBe(1);
  await applyOwned(client, ConfigMaps, { metadata, data: { a: "1" } }, { owner, cache });
  expect((await kube.get(ConfigMaps, metadata)).data).toEqual({ a: "1" });
});

test("a stranger's object is never taken over", async () => {
  const service = { spec: { ports: [{ port: 80 }] } };
  for (const [resource, theirs, ours] of [
    [ConfigMaps, { data: { a: "theirs" } }, { data: { a: "ours" } }],
    [Services, service, service],
  ]) {
    const metadata = { namespace, name: "taken" };
    const original = await kube.create(resource, { metadata, ...theirs });
    for (const cache of [await freshCache(resource), undefined]) {
      await expect(
        applyOwned(client, resource, { metadata, ...ours }, { owner, cache }),
      ).rejects.toThrow("belongs to something else");
    }
    expect(await kube.get(resource, metadata)).toEqual(original);
  }
});

test("server defaults and respelled quantities cause no write, also after a restart", async () => {
  const labels = { app: "web" };
  const container = {
    name: "main",
    image: "localhost/busybox:1",
    args: [],
    resources: { limits: { cpu: "1000m", memory: "1024Mi" } },
  };
  const draft = {
    metadata: { namespace, name: "web" },
    spec: {
      replicas: 0,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { hostPID: false, containers: [container] } },
    },
  };
  await applyOwned(client, Deployments, draft, { owner, cache: await freshCache(Deployments) });
  const before = writes();
  await applyOwned(client, Deployments, draft, { owner, cache: await freshCache(Deployments) });
  expect(writes()).toBe(before);
});

test("a field that was set to false is put back, as is a list that someone added to", async () => {
  const labels = { app: "drift" };
  const containers = [
    { name: "main", image: "localhost/busybox:1", env: [{ name: "A", value: "" }] },
  ];
  const spec = { automountServiceAccountToken: false, containers };
  const metadata = { namespace, name: "drift" };
  const draft = {
    metadata,
    spec: {
      replicas: 0,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec },
    },
  };
  const apply = () => applyOwned(client, Deployments, draft, { owner, ownsLists: true });
  const wanted = (await apply()).spec;
  const path = "/spec/template/spec";
  await kube.patch(Deployments, metadata, [
    { op: "remove", path: `${path}/automountServiceAccountToken` },
    { op: "add", path: `${path}/containers/0/env/-`, value: { name: "B", value: "b" } },
  ]);
  await eventuallyPasses(apply);
  expect((await kube.get(Deployments, metadata)).spec).toEqual(wanted);
  const before = writes();
  await apply();
  expect(writes()).toBe(before);
});

test("drift in a Secret is repaired through a metadata-only cache", async () => {
  const cache = await freshCache(Secrets, { metadataOnly: true });
  const draft = { metadata: { namespace, name: "login" }, data: secretData({ password: "right" }) };
  await applyOwned(client, Secrets, draft, { owner, cache });
  expect(cache.get(draft.metadata).data).toBeUndefined();
  const edited = await kube.patch(Secrets, draft.metadata, {
    data: secretData({ password: "wrong" }),
  });
  await eventually(
    () => cache.get(draft.metadata).metadata.resourceVersion === edited.metadata.resourceVersion,
  );
  await applyOwned(client, Secrets, draft, { owner, cache });
  expect((await kube.get(Secrets, draft.metadata)).data).toEqual(draft.data);
});

test("delete spares a successor of the same name", async () => {
  const draft = { metadata: { namespace, name: "reborn" } };
  const first = await kube.create(ConfigMaps, draft);
  expect(await kube.delete(ConfigMaps, first)).toBe(true);
  await kube.create(ConfigMaps, draft);
  expect(await kube.delete(ConfigMaps, first)).toBe(false);
  expect(await kube.get(ConfigMaps, draft.metadata)).toBeDefined();
});
