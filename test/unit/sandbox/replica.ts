// The sandbox part's replicas in process, on one API server in memory. Only the router threads, the
// agents and the object store are stand-ins.

import { KeyStore } from "../../../src/http/keys/key-store.ts";
import { tenantKeySecret } from "../../../src/http/keys/secrets.ts";
import { Namespaces, Pods, Secrets } from "../../../src/kube/builtin.ts";
import { sha256 } from "../../../src/lib/digest.ts";
import { remoteRouters } from "../../../src/router/control-plane/remote.ts";
import { RouteTable } from "../../../src/router/table/route-table.ts";
import { validateSpec } from "../../../src/runtime/kinds/kind.ts";
import { createApi } from "../../../src/sandbox/api/server.ts";
import { SandboxPools } from "../../../src/sandbox/kinds.ts";
import { leadSandboxes } from "../../../src/sandbox/pool/lead.ts";
import { podTemplateOf } from "../../../src/sandbox/pool/pod-template.ts";
import { createServices } from "../../../src/sandbox/services.ts";
import { sandboxSettings } from "../../../src/sandbox/settings.ts";
import { openCache, watchSandboxPods } from "../../../src/sandbox/store/cache.ts";
import { RouteFeed } from "../../../src/sandbox/store/routes.ts";
import { settle } from "../../support/clock.ts";
import { FakeApi } from "../../support/fake-api.ts";
import { pod } from "./pods.ts";
import { FakeAgents, MemoryStore } from "./stand-ins.ts";

export const POOL = { namespace: "team", name: "web" };
const TEMPLATE = { spec: { containers: [{ name: "main", image: "a" }] } };

export async function setUp(spec = {}) {
  const api = new FakeApi();
  const { kube, clock } = api;
  const team = await kube.create(Namespaces, { metadata: { name: "team" } });
  const { value } = validateSpec(SandboxPools, {
    metadata: POOL,
    spec: { template: TEMPLATE, ...spec },
  });
  const pool = await kube.create(SandboxPools, { metadata: POOL, spec: value });
  const tenant = { namespace: "team", namespaceUid: team.metadata.uid, name: "ci" };
  await kube.create(Secrets, tenantKeySecret("tenant-key", tenant, "davit-system"));
  const template = podTemplateOf(
    pool,
    { template: TEMPLATE, agent: "Image" },
    { keyVersion: "v1" },
  );
  const world = { agents: new FakeAgents(), objects: new MemoryStore() };
  let made = 0;
  return {
    api,
    kube,
    clock,
    pool,
    pods: (labelSelector = "davit.dev/sandbox-id") => kube.list(Pods, { labelSelector }),
    async addIdle(count = 1) {
      for (let i = 0; i < count; i++)
        await kube.create(Pods, { ...template.named(`web-${++made}`), status: pod("").status });
      await settle();
    },
    ...world,
    replica: (config) => startReplica(api, world, config),
    [Symbol.dispose]: () => api[Symbol.dispose](),
  };
}

async function startReplica(api, world, { settings = {}, ...config } = {}) {
  const { context, client, leader, logged, stop } = api.process({
    listen: { api: crypto.randomUUID() },
    ...config,
  });
  const { clock, log } = context;
  const uses = new Map();
  const table = new RouteTable();
  const change = async (it) => table.apply(it, clock.now());
  const router = {
    setPod: (pod) => change({ kind: "pod", pod }),
    removePod: (namespace, name) => change({ kind: "podGone", namespace, name }),
    push: (route) => change({ kind: "push", route, at: clock.now() }),
    evict: (id) => change({ kind: "end", id, evicted: true, at: clock.now() }),
    lastActive: async () => new Map(uses),
  };
  const remote = remoteRouters({ addresses: [] });
  const agents = world.agents.client();
  const keys = new KeyStore(context, {}, 30);
  const cache = openCache(context, keys, watchSandboxPods(context, 30));
  const { signing } = cache;
  const routes = new RouteFeed(context, cache, router, remote);
  const services = createServices(context, sandboxSettings.parse(settings), {
    routes,
    agents,
    objects: world.objects,
  });
  const { store, sandboxes } = services;
  const gateway = { scheme: "http", domain: "localhost" };
  const app = createApi({ ...services, gateway, isFit: () => true }, log);
  const provide = async () => {
    await settle();
    await signing.provide();
    await keys.provide();
    await settle();
  };
  await provide();
  const caller = keys.callerOf(sha256("tenant-key"));
  return {
    ...services,
    leader,
    /** What its router has seen. */
    uses,
    client,
    logged,
    table,
    agents,
    keys,
    signing,
    cache,
    store,
    sandboxes,
    caller,
    provide,
    stop,
    claim: (terms = {}, signal = context.signal) =>
      sandboxes.create(
        caller,
        { pool: "web", access: "private", internet: true, ...terms },
        signal,
      ),
    lead() {
      leadSandboxes(leader, services);
      return settle();
    },
    async call(method, path, body, key = "tenant-key") {
      const text = typeof body === "string" ? body : JSON.stringify(body);
      const request = new Request(`http://api${path}`, {
        method,
        body: text,
        headers: key ? { "x-api-key": key } : {},
      });
      const reply = await app.fetch(request, {
        request,
        closing: context.signal,
        server: { timeout() {} },
      });
      return {
        status: reply.status,
        headers: reply.headers,
        body: JSON.parse((await reply.text()) || "null"),
      };
    },
  };
}

/** Follows a promise, so that a test can look at it between events. */
export function track(promise) {
  const seen = {};
  promise.then(
    (value) => Object.assign(seen, { value }),
    (error) => Object.assign(seen, { error }),
  );
  return seen;
}

export const isPodWrite = ({ method, path }) => method === "PATCH" && path.includes("/pods/");
