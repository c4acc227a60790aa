import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { signatureOf } from "../../../src/agent/contract.ts";
import { decide } from "../../../src/router/decision/decide.ts";
import { HEADER_NAMES, RequestHead } from "../../../src/router/decision/request-head.ts";
import { TRIES_PER_SECOND } from "../../../src/router/decision/signed-url.ts";
import { newRequestCounts } from "../../../src/router/request-counts.ts";
import { MAX_WAITERS, MAX_WAKERS_OF_ONE, Router } from "../../../src/router/router.ts";
import { newSandboxId, sandboxIdAge } from "../../../src/router/table/sandbox-id.ts";
import { ADMIN_KEY, CONTROL_KEY, KEYS, OTHER_KEY, pod, TENANT_KEY, to } from "./rig.ts";

const AGENT = 49983;
const now = Date.now();
const [young, old, ended] = [newSandboxId(now), newSandboxId(now - 60_000), newSandboxId(now)];

function makeRouter() {
  const router = new Router({ domain: "Sb.test:8000", maxStalenessMs: 60_000 }, newRequestCounts());
  const pods = [
    pod("one"),
    pod("open", { access: "public" }),
    pod("bare", { token: "", trafficToken: "" }),
    pod("starting", { phase: "starting" }),
    pod("paused", { phase: "paused" }),
    pod("asleep", { phase: "asleep" }),
    pod("stopping", { phase: "stopping" }),
    pod("a-b", { signed: false, access: "public" }),
    pod(ended),
  ];
  router.apply([
    { kind: "keys", keys: KEYS },
    { kind: "confirm", at: now },
    ...pods.map((it) => ({ kind: "pod", pod: it })),
    { kind: "podGone", namespace: "team-a", name: `pod-${ended}` },
    { kind: "push", route: { id: "a-b", namespace: "team-a", podName: "pod-a-b" }, at: now },
    { kind: "push", route: { id: "pushed", namespace: "team-a", podName: "unseen" }, at: now },
  ]);
  return router;
}
const router = makeRouter();

function headOf(headers: object) {
  const head = new RequestHead();
  for (const [name, value] of Object.entries({ ":path": "/", ...headers })) {
    head.set(HEADER_NAMES.indexOf(name), value);
  }
  return head;
}

function outcome(headers: object, at = now) {
  const decision = decide(headOf(headers), router, at);
  if (decision.kind === "wait") return `wait, then ${decision.otherwise.status}`;
  if (decision.kind === "refuse") return decision.status;
  const removed = HEADER_NAMES.filter((_, bit) => decision.remove & (1 << bit));
  const changes = [...removed.map((name) => `-${name}`), ...(decision.addToken ? ["+token"] : [])];
  const { id, port, path } = decision.target;
  return [`${id}:${port}${path}`, ...changes].join(" ");
}

const key = { "agentbox-api-key": ADMIN_KEY };
const plain = (id: string, port: unknown) => ({ "x-sandbox-id": id, "x-sandbox-port": `${port}` });
const e2b = (id: string, port = 80) => ({ "e2b-sandbox-id": id, "e2b-sandbox-port": `${port}` });
const token = { "x-access-token": "token-one" };
const traffic = { "e2b-traffic-access-token": "traffic-one" };
const cases = (rows: [string, object, string | number][]) =>
  test.each(rows)("%s", (_, headers, expected) => expect(outcome(headers)).toBe(expected));

describe("the target", () => {
  const byPath = { ":path": "/sandboxes/open/4/x" };
  const byHost = { ":authority": "3-OPEN.sb.test:443", ...byPath };
  cases([
    [
      "x-sandbox-* first",
      { ...plain("open", 1), ...e2b("open", 2), ...byHost },
      "open:1/sandboxes/open/4/x",
    ],
    ["then E2B's headers", { ...e2b("open", 2), ...byHost }, "open:2/sandboxes/open/4/x"],
    ["then the host", byHost, "open:3/sandboxes/open/4/x"],
    ["then the path", byPath, "open:4/x"],
    ["a host in another domain", { ...byPath, ":authority": "3-open.else.test" }, "open:4/x"],
    ["a path that ends at the port", { ":path": "/sandboxes/open/4?q=/" }, "open:4/?q=/"],
    ["an id with dashes", { ":authority": "3-a-b.sb.test", ...key }, "a-b:3/ -agentbox-api-key"],
    ["none", { ...key, ":path": "/files" }, 400],
    ["a balancer's health check", {}, 200],
    ["a prefix further in", { ":path": "/x/sandboxes/open/4/" }, 400],
    ["no port", { "x-sandbox-id": "open" }, 400],
    ["an absolute URL", { ...plain("open", 1), ":path": "http://else.test/" }, 400],
    ["a huge path", { ...plain("open", 1), ":path": "/".repeat(70_000) }, 414],
  ]);
  test.each(["", "0", "65536", "-1", "1e3", "80 ", "0x50"])("the port %p", (port) => {
    expect(outcome(plain("open", port))).toBe(400);
  });
  test("a header sent twice", () => {
    const head = headOf(plain("open", 80));
    head.set(HEADER_NAMES.indexOf("x-sandbox-id"), "one");
    expect(decide(head, router, now)).toMatchObject({ status: 400 });
  });
});

describe("credentials", () => {
  const agent = { ...plain("one", AGENT), ":path": "/envs" };
  cases([
    ["none", plain("one", 80), 401],
    ["the admin key", to("one", 80), "one:80/ -agentbox-api-key"],
    ["the tenant's key", to("one", 80, TENANT_KEY), "one:80/ -agentbox-api-key"],
    ["another tenant's key", to("one", 80, OTHER_KEY), 404],
    ["another tenant's key on a public port", to("open", 80, OTHER_KEY), 404],
    ["another tenant's key, E2B form", { ...e2b("one"), "agentbox-api-key": OTHER_KEY }, 502],
    ["a control-plane key", to("one", 80, CONTROL_KEY), 401],
    ["a key's hash", to("one", 80, KEYS.admin[0]), 401],
    ["the token on a user port", { ...plain("one", 80), ...token }, "one:80/ -x-access-token"],
    ["the token on the interpreter's port", { ...plain("one", 49_999), ...token }, "one:49999/"],
    ["none, E2B form", e2b("one"), 403],
    ["the token on the agent's port", { ...agent, ...token }, "one:49983/envs"],
    ["another sandbox's token", { ...plain("stopping", 80), ...token }, 401],
    ["an empty token", { ...plain("bare", 80), "x-access-token": "" }, 401],
    ["a key on the agent's port", { ...agent, ...key }, "one:49983/envs -agentbox-api-key +token"],
    ["the traffic token", { ...plain("one", 80), ...traffic }, "one:80/ -e2b-traffic-access-token"],
    ["the traffic token on the agent's port", { ...agent, ...traffic }, 401],
    ["a public sandbox's agent", { ...agent, ...plain("open", AGENT) }, 401],
    ["public, with no MAC", plain("a-b", 80), 401],
    [
      "a program's own secrets",
      { ...e2b("open"), "x-access-token": "a", "x-api-key": "b" },
      "open:80/",
    ],
    ["our key as X-API-KEY", { ...e2b("open"), "x-api-key": OTHER_KEY }, "open:80/ -x-api-key"],
    ["/health", { ...agent, ":path": "/health" }, "one:49983/health"],
    [
      "signed /files",
      { ...agent, ":path": "/files?a&signature=s" },
      "one:49983/files?a&signature=s",
    ],
    ["unsigned /files", { ...agent, ":path": "/files?path=signature=s&signature=" }, 401],
    ["a signature elsewhere", { ...agent, ":path": "/envs?signature=s" }, 401],
  ]);
  test("a revoked key stops at once, although it was cached", () => {
    const own = makeRouter();
    const head = headOf(to("one", 80, TENANT_KEY));
    expect(decide(head, own, now).kind).toBe("forward");
    own.apply([{ kind: "keys", keys: { ...KEYS, tenants: {} } }]);
    expect(decide(head, own, now)).toMatchObject({ status: 401 });
  });
});

test("no spelling of a control path reaches the agent", async () => {
  const parts = [
    "/",
    "//",
    "..",
    ".",
    "%2e",
    "%2f",
    "\\",
    ";",
    "#",
    "health",
    "files",
    "process.Process",
  ];
  const prefix = fc.array(fc.constantFrom(...parts), { maxLength: 5 }).map((it) => it.join(""));
  const name = fc.constantFrom("init", "INIT", "%69nit", "reset", "freeze", "upgrade");
  await fc.assert(
    fc.property(prefix, name, fc.constantFrom("", "/", "?a"), (before, control, after) => {
      const path = `/${before}/${control}${after}`.replace(/^\/\/(?=\w)/, "/");
      // An unknown method of a service is the agent's own to refuse.
      fc.pre(!/^\/process\.Process\/\w+(\?|$)/.test(path));
      expect(outcome({ ...to("one", AGENT), ":path": path })).toBe(403);
      expect(outcome({ ...key, ":path": `/sandboxes/one/${AGENT}${path}` })).toBe(403);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

describe("a sandbox that cannot be reached", () => {
  cases([
    ["unknown", to(old, 80), 404],
    ["unknown, no credential", plain(old, 80), 401],
    ["unknown, wrong key", to(young, 80, "wrong"), 401],
    ["stopping", to("stopping", 80), 502],
    ["starting", to("starting", 80), "wait, then 502"],
    ["just created elsewhere", to(young, 80), "wait, then 503"],
    ["just created, and already seen to end", to(ended, 80), 404],
    ["pushed, Pod not seen yet", to("pushed", 80), "wait, then 503"],
  ]);
  test("E2B's forms get E2B's body", () => {
    for (const headers of [e2b(old), { ":authority": `80-${old}.sb.test` }]) {
      const { status, body } = decide(headOf(headers), router, now);
      expect(status).toBe(502);
      const message = "The sandbox was not found";
      expect(JSON.parse(body)).toMatchObject({ code: 502, message, sandboxId: old });
    }
  });
  test("a stale view answers 503", () => {
    expect(outcome(to("one", 80), now + 60_001)).toBe(503);
  });
  test("only so many requests wait", () => {
    const own = makeRouter();
    const head = headOf(to(young, 80));
    const kinds: string[] = [];
    for (let i = 0; i < MAX_WAITERS; i++)
      own.wait(head, 0, own.route(head, 0, now), ({ kind }) => kinds.push(kind));
    expect(own.route(head, 0, now)).toMatchObject({ status: 503 });
    own.apply([{ kind: "pod", pod: pod(young) }]);
    expect(kinds).toEqual(Array(MAX_WAITERS).fill("forward"));
  });
});

test("ids are distinct, fit a DNS label with any port, and tell their age", () => {
  const ids = Array.from({ length: 1000 }, () => newSandboxId(5000));
  expect(new Set(ids).size).toBe(1000);
  for (const id of ids) expect(`65535-${id}`).toMatch(/^\d+-[a-z0-9]{32}$/);
  expect(sandboxIdAge(ids[0], 12_000)).toBe(7000);
  expect(sandboxIdAge(crypto.randomUUID(), now)).toBeUndefined();
});

describe("a paused sandbox", () => {
  const own = { "x-access-token": "token-asleep" };
  test.each([
    ["a key, without autoResume", to("paused", 80), undefined],
    ["a key", to("asleep", 80), "asleep"],
    ["a key, for the agent", { ...to("asleep", AGENT), ":path": "/files" }, "asleep"],
    ["its token", { ...e2b("asleep", AGENT), ...own, ":path": "/files" }, "asleep"],
    ["a health check", { ...e2b("asleep", AGENT), ...own, ":path": "/health" }, undefined],
    [
      "an unchecked signature",
      { ...e2b("asleep", AGENT), ":path": "/files?signature=a" },
      undefined,
    ],
    ["no credential", e2b("asleep"), undefined],
    ["another tenant's key", to("asleep", 80, OTHER_KEY), undefined],
  ])("is woken, or not, by %s", (_name, headers, wakes) => {
    const decision = decide(headOf(headers), router, now);
    expect([decision.wakes, decision.kind === "forward"]).toEqual([wakes, false]);
  });

  test("holds only so many requests, and answers them when it runs", () => {
    const own = makeRouter();
    const head = headOf(to("asleep", 80));
    const answers = [];
    for (let i = 0; i < MAX_WAKERS_OF_ONE; i++)
      own.wait(head, 0, own.route(head, 0, now), ({ kind }) => answers.push(kind));
    expect([own.route(head, 0, now).status, own.waking()]).toEqual([503, ["asleep"]]);
    own.apply([{ kind: "pod", pod: pod("asleep", { name: "next", uid: "next" }) }]);
    expect([answers, own.waking()]).toEqual([Array(MAX_WAKERS_OF_ONE).fill("forward"), []]);
  });
});

test("a signed URL that names no sandbox finds its own, within a budget for each second", () => {
  const own = makeRouter();
  const query = new URLSearchParams({ path: "/a b" });
  query.set("signature", signatureOf(query, "write", "token-one"));
  const decideOn = (path, at) => decide(headOf({ ":path": path }), own, at);
  expect(decideOn(`/files?${query}`, now)).toMatchObject({ target: { id: "one", port: AGENT } });
  expect(decideOn(`/files?${query}&username=root`, now)).toMatchObject({ status: 401 });
  for (let i = 0; i < TRIES_PER_SECOND / own.table.size; i++) decideOn("/files?signature=x", now);
  expect(decideOn(`/files?${query}`, now)).toMatchObject({ status: 429 });
  expect(decideOn(`/files?${query}`, now + 1000).kind).toBe("forward");
});

test("a sandbox that failed is refused with the cause, also once its Pod is gone", () => {
  const own = makeRouter();
  own.apply([
    {
      kind: "pod",
      pod: pod("open", { access: "public", phase: "stopping", failure: "OOMKilled" }),
    },
  ]);
  expect(decide(headOf(e2b("open")), own, now).body).toContain("not found: it failed (OOMKilled)");
  own.apply([{ kind: "podGone", namespace: "team-a", name: "pod-open" }]);
  expect(decide(headOf(e2b("open")), own, now).body).toContain("not found: it failed (OOMKilled)");
});
