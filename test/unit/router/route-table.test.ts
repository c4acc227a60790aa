import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { RouteTable } from "../../../src/router/table/route-table.ts";
import { pod } from "./rig.ts";

const set = (id: string, fields = {}) => ({ kind: "pod", pod: pod(id, fields) });
const gone = (name: string) => ({ kind: "podGone", namespace: "team-a", name });
const evict = (id: string) => ({ kind: "end", id, evicted: true, at: 0 });
const push = (id: string, podName = `pod-${id}`) => ({
  kind: "push",
  route: { id, namespace: "team-a", podName },
  at: 0,
});

function tableAfter(...changes) {
  const unroutable: string[] = [];
  const table = new RouteTable(({ uid }) => unroutable.push(uid));
  for (const change of changes) table.apply(change, 0);
  return Object.assign(table, { unroutable });
}
const podOfA = (...changes) => tableAfter(...changes).find("a")?.name;
const copy = set("a", { name: "copy", uid: "copy", signed: false });

test("a label alone makes no route, and a push does", () => {
  expect(podOfA(copy)).toBeUndefined();
  expect(podOfA(copy, push("a", "copy"))).toBe("copy");
  expect(podOfA(push("a", "copy"), copy)).toBe("copy");
  expect(podOfA(set("b"), push("a", "pod-b"))).toBeUndefined();
});

test("an unsigned copy never shadows the signed Pod", () => {
  expect(podOfA(set("a"), copy, push("a", "copy"))).toBe("pod-a");
  expect(podOfA(copy, set("a"), gone("copy"))).toBe("pod-a");
});

test("a push does not pass to a new Pod of the same name", () => {
  const successor = set("a", { name: "copy", uid: "new", signed: false });
  expect(podOfA(copy, push("a", "copy"), successor)).toBeUndefined();
});

test("of two signed Pods with one id, the running one is found", () => {
  const twin = (phase: string) => set("a", { name: "twin", uid: "twin", phase });
  expect(podOfA(set("a"), twin("stopping"), gone("twin"))).toBe("pod-a");
  expect(podOfA(twin("running"), set("a"), twin("stopping"))).toBe("pod-a");
});

test("only a push that matches no Pod expires", () => {
  const table = tableAfter(copy, push("a", "copy"), push("b"));
  table.expire(59_999);
  expect(table.isPushed("b")).toBe(true);
  table.expire(60_000);
  expect([table.isPushed("a"), table.isPushed("b")]).toEqual([true, false]);
});

test("an evicted id stays unknown whatever the informer says, until it is pushed again", () => {
  const table = tableAfter(set("a"), evict("a"));
  table.expire(3_600_000);
  table.apply(set("a"), 0);
  expect(table.find("a")).toBeUndefined();
  expect(podOfA(evict("a"), set("a"))).toBeUndefined();
  expect(podOfA(set("a"), evict("a"), push("a"))).toBe("pod-a");
});

test("activity only moves forwards, and does not pass to a Pod's next sandbox", () => {
  const table = tableAfter(set("a", { lastActive: 9 }), set("a", { lastActive: 5 }));
  expect(table.find("a").lastActive).toBe(9);
  table.apply(set("b", { name: "pod-a", uid: "uid-a" }), 0);
  expect([table.find("a"), table.find("b").lastActive]).toEqual([undefined, 0]);
});

test("connections are given up exactly when a Pod stops being the route", () => {
  expect(tableAfter(set("a"), push("a"), set("a", { lastActive: 1 })).unroutable).toEqual([]);
  const endings = [
    set("a", { phase: "stopping" }),
    set("a", { ip: "::1" }),
    gone("pod-a"),
    evict("a"),
  ];
  for (const ending of endings) expect(tableAfter(set("a"), ending).unroutable).toEqual(["uid-a"]);
});

test("a snapshot rebuilds the same routes", async () => {
  const [id, name] = [fc.constantFrom("a", "b"), fc.constantFrom("p", "q", "r")];
  const change = fc.oneof(
    // One signed Pod for each id, as between two running twins either may be found.
    fc.tuple(id, name).map(([a, b]) => set(a, { name: b, signed: ["ap", "bq"].includes(a + b) })),
    name.map(gone),
    id.map(evict),
    fc.tuple(id, name).map(([a, b]) => push(a, b)),
  );
  const routes = (table) => ["a", "b"].map((it) => table.find(it)?.name);
  await fc.assert(
    fc.property(fc.array(change, { maxLength: 20 }), (changes) => {
      const table = tableAfter(...changes);
      expect(routes(tableAfter(...table.snapshot()))).toEqual(routes(table));
    }),
    { seed: 1, numRuns: 3000 },
  );
});
