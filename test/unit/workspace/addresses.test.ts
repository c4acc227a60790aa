import { expect, test } from "bun:test";
import { routeStatusOf } from "../../../src/workloads/gateway-api.ts";
import { assignAddresses } from "../../../src/workspace/routing/addresses.ts";
import { Reservations } from "../../../src/workspace/routing/reservations.ts";

const parent = { name: "gw", namespace: "edge" };
const listener = (name, protocol, port, more = {}) => ({
  name,
  protocol,
  port,
  allowedRoutes: { namespaces: { from: "All" } },
  ...more,
});
const gateway = {
  metadata: parent,
  spec: {
    listeners: [
      listener("plain", "HTTP", 80, { hostname: "*.plain.test" }),
      listener("tls", "HTTPS", 443, { hostname: "*.ws.test" }),
      listener("high", "TCP", 2002),
      listener("low", "TCP", 2001),
      listener("private", "TCP", 2000, { allowedRoutes: undefined }),
    ],
  },
};

function route(key, second, ref, hostnames?) {
  const [namespace, name] = key.split("/");
  return {
    metadata: { namespace, name, creationTimestamp: `2026-01-01T00:00:0${second}Z` },
    spec: { parentRefs: [{ ...parent, ...ref }], hostnames },
  };
}

function assign(endpoints, more = {}) {
  const reservations = new Reservations();
  const situation = {
    name: "a",
    namespace: "ws-a",
    gateway,
    findNamespace: (name) => ({ metadata: { name, labels: { team: name } } }),
    webRoutes: [],
    routesFor: () => [],
    tcpRoutes: [],
    reserve: (slot, key) => reservations.reserve("uid", slot, key),
    ...more,
  };
  const listed = Object.entries(endpoints).map(([name, protocol]) => ({ name, protocol, port: 1 }));
  return assignAddresses(listed, situation).map((it) => it.url ?? it.problem);
}

test("HTTPS wins, ports go lowest first, and exhaustion fails one endpoint", () => {
  expect(assign({ x: "SSH", y: "TCP", z: "TCP", web: "HTTP", api: "HTTP" })).toEqual([
    "ssh://ws.test:2001",
    "tcp://ws.test:2002",
    expect.stringContaining("all 2 TCP listeners"),
    "https://a.ws.test",
    "https://a-api.ws.test",
  ]);
});

test("reordering endpoints does not move the bare host", () => {
  const webRoutes = [route("ws-a/web", 1, {}, ["a.ws.test"])];
  expect(assign({ api: "HTTP", web: "HTTP" }, { webRoutes })).toEqual([
    "https://a-api.ws.test",
    "https://a.ws.test",
  ]);
});

test("a host label that is too long fails its endpoint alone", () => {
  expect(assign({ web: "HTTP", long: "HTTP" }, { name: "a".repeat(60) })).toEqual([
    expect.stringMatching(/^https/),
    expect.stringContaining("63"),
  ]);
});

test.each([
  ["its own listener is kept", [route("ws-a/x", 1, { sectionName: "high" })], ":2002"],
  ["a route by port counts", [route("o/x", 1, { port: 2001 })], ":2002"],
  ["a route to the whole Gateway takes all", [route("o/x", 1, {})], "exhausted"],
  ["another Gateway's route does not count", [route("o/x", 1, { name: "other" })], ":2001"],
  ["a removed listener is replaced", [route("ws-a/x", 1, { sectionName: "gone" })], ":2001"],
  [
    "the younger of two moves",
    [route("ws-a/x", 2, { sectionName: "low" }), route("z/x", 1, { sectionName: "low" })],
    ":2002",
  ],
  [
    "the older of two stays",
    [route("ws-a/x", 1, { sectionName: "low" }), route("o/x", 2, { sectionName: "low" })],
    ":2001",
  ],
  ["with no CRD it says so", undefined, "TCPRoute CRD"],
])("ports: %s", (_name, tcpRoutes, expected) => {
  expect(assign({ x: "TCP" }, { tcpRoutes })[0]).toContain(expected);
});

const from = (selector, kinds?) => ({
  allowedRoutes: { namespaces: { from: "Selector", selector }, kinds },
});
const withFirst = (first, status?) => ({
  ...gateway,
  spec: { listeners: [first, ...gateway.spec.listeners] },
  status: { listeners: status && [{ name: first.name, ...status }] },
});
const other = (more = {}) => listener("first", "HTTPS", 443, { hostname: "*.first.test", ...more });
const exact = (more = {}) => listener("first", "HTTPS", 443, { hostname: "a.ws.test", ...more });
const noCertificate = {
  conditions: [{ type: "ResolvedRefs", status: "False", reason: "InvalidCertificateRef" }],
};
const expression = (operator, values?) =>
  from({ matchExpressions: [{ key: "team", operator, values }] });

test.each([
  ["is for another team", withFirst(other(from({ matchLabels: { team: "b" } }))), "a.ws.test"],
  ["selects the workspace", withFirst(other(expression("In", ["ws-a"]))), "a.first.test"],
  ["leaves the workspace out", withFirst(other(expression("NotIn", ["ws-a"]))), "a.ws.test"],
  ["wants no such label", withFirst(other(expression("DoesNotExist"))), "a.ws.test"],
  ["is for another kind", withFirst(other(from({}, [{ kind: "GRPCRoute" }]))), "a.ws.test"],
  ["supports no kind", withFirst(other(), { supportedKinds: [] }), "a.ws.test"],
  ["has no certificate", withFirst(other(), noCertificate), "a.ws.test"],
  ["has the exact host", withFirst(exact({ allowedRoutes: undefined })), "listener first"],
])("a first listener that %s", (_name, gateway, expected) => {
  expect(assign({ web: "HTTP" }, { gateway })[0]).toContain(expected);
});

test("a listener with the exact host is used if it admits the workspace", () => {
  const [assigned] = assignAddresses([{ name: "web", protocol: "HTTP" }], {
    name: "a",
    namespace: "ws-a",
    gateway: withFirst(exact()),
    findNamespace() {},
    webRoutes: [],
    routesFor: () => [],
    reserve: () => true,
  });
  expect([assigned.listener.name, assigned.url]).toEqual(["first", "https://a.ws.test"]);
});

test("a workspace stays on a listener whose certificate lapses", () => {
  const webRoutes = [route("ws-a/web", 1, { sectionName: "first" }, ["a.first.test"])];
  const lapsed = withFirst(other(), noCertificate);
  expect(assign({ web: "HTTP" }, { gateway: lapsed, webRoutes })).toEqual(["https://a.first.test"]);
});

test("a route that cannot attach takes no port and no host", () => {
  const conditions = [{ type: "Accepted", status: "False" }];
  const status = { parents: [{ parentRef: parent, conditions }] };
  const refused = { ...route("o/x", 1, {}, ["a.ws.test"]), status };
  expect(
    assign({ x: "TCP", web: "HTTP" }, { tcpRoutes: [refused], routesFor: () => [refused] }),
  ).toEqual(["tcp://ws.test:2001", "https://a.ws.test"]);
  const ours = withFirst(listener("first", "TCP", 22, expression("In", ["ws-a"])));
  expect(assign({ x: "SSH" }, { gateway: ours, tcpRoutes: [route("o/x", 1, {})] })).toEqual([
    "ssh://ws.test:22",
  ]);
});

test("a reservation holds against others until it is released or expires", () => {
  const held = new Reservations();
  const reserve = (route, now) => held.reserve("uid", "22", route, now);
  expect([reserve("a", 0), reserve("b", 1), reserve("a", 2), reserve("b", 70_000)]).toEqual([
    true,
    false,
    true,
    true,
  ]);
  held.release((route) => route === "b");
  expect(reserve("c", 70_001)).toBe(true);
});

test.each([
  ["web", 2, "True", { state: "accepted" }],
  ["web", 1, "True", { state: "pending" }],
  ["other", 2, "True", { state: "pending" }],
  ["web", 1, "False", { state: "pending" }],
  [
    "web",
    2,
    "False",
    { state: "rejected", message: expect.stringContaining("NotAllowedByListeners") },
  ],
])(
  "the verdict for listener %s, generation %d, status %s",
  (sectionName, observedGeneration, status, expected) => {
    const conditions = ["Accepted", "ResolvedRefs"].map((type) => ({
      type,
      status,
      observedGeneration,
      reason: "NotAllowedByListeners",
    }));
    const ours = route("ws-a/web", 1, { sectionName: "web" });
    ours.metadata.generation = 2;
    expect(
      routeStatusOf({
        ...ours,
        status: { parents: [{ parentRef: { ...parent, sectionName }, conditions }] },
      }),
    ).toMatchObject(expected);
  },
);
