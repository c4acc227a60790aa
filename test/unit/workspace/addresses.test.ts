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
