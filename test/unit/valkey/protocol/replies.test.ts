import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { analyse } from "../../../../src/valkey/analysis.ts";
import {
  isMyself,
  isSuspected,
  parseClusterNodes,
} from "../../../../src/valkey/protocol/cluster-nodes.ts";
import { Connection } from "../../../../src/valkey/protocol/connection.ts";
import { parseFields, parseInfo, parseUpstream } from "../../../../src/valkey/protocol/info.ts";
import { readObservation } from "../../../../src/valkey/servers/member.ts";
import { countSlots } from "../../../../src/valkey/slots/slot-set.ts";

const sample = (name) =>
  readFileSync(`${import.meta.dir}/../../../fixtures/valkey/${name}`, "utf8");
const nodes = (name) => parseClusterNodes(sample(`nodes-${name}.txt`));

test.each(["healthy", "fragmented", "migrating-source", "importing-target"])(
  "the %s cluster has every slot",
  (name) => {
    expect(countSlots(nodes(name).flatMap(({ slots }) => slots))).toBe(16384);
  },
);

test("addresses, flags and open slots are read", () => {
  expect(nodes("fresh")).toMatchObject([{ host: "", port: 7100, busPort: 17100, slots: [] }]);
  expect(nodes("ipv6").map(({ host }) => host)).toContain("::1");
  expect(nodes("hostname").every(({ host, busPort }) => !host.includes(",") && busPort > 0)).toBe(
    true,
  );
  expect(nodes("noaddr").filter(isSuspected)).toMatchObject([{ host: "", port: 0 }]);
  expect(nodes("failing").filter(isSuspected)).toHaveLength(1);
  expect(nodes("handshake").filter(({ flags }) => flags.includes("handshake"))).toHaveLength(1);
  const [source, target] = [
    nodes("migrating-source").find(isMyself),
    nodes("importing-target").find(isMyself),
  ];
  expect(source.open).toEqual([{ slot: 100, direction: "migrating", peer: target.id }]);
  expect(target.open).toEqual([{ slot: 100, direction: "importing", peer: source.id }]);
});

test("INFO gives the role, the real version and the state of the link", () => {
  expect(parseInfo(sample("info-primary.txt"))).toMatchObject({
    role: "primary",
    version: "9.1.0",
  });
  expect(parseInfo(sample("info-replica.txt")).upstream).toMatchObject({
    up: true,
    hasSynced: true,
  });
  const link = (name) => parseUpstream(parseFields(sample(`info-replica-${name}.txt`)));
  expect(link("link-down")).toMatchObject({ up: false, hasSynced: true });
  expect(link("never-synced")).toMatchObject({ up: false, hasSynced: false });
});

const replies = {
  info: sample("info-primary.txt"),
  acl: [...JSON.parse(sample("acl-list.json")), "user davit-state off ~pod:1"],
  nodes: sample("nodes-healthy.txt"),
  migrations: JSON.parse(sample("getslotmigrations-source.json")),
};

test("a reply that is garbled, cut short or another Pod's makes a node unknown, never empty", async () => {
  const read = (changes, uid = "1") =>
    readObservation({ uid, replies: { ...replies, ...changes } });
  expect(read({}).server.keys).toBeGreaterThan(0);
  expect(read({}, "2")).toEqual({ uid: "2", silence: "another Pod has its address" });
  expect(read({ info: replies.info.replace("loading:0", "loading:1") }).server).toBeUndefined();
  await fc.assert(
    fc.property(
      fc.constantFrom("info", "acl", "nodes"),
      fc.string(),
      (field, junk) => !read({ [field]: junk }).server,
    ),
    { seed: 1 },
  );
  await fc.assert(
    fc.property(
      fc.nat(replies.info.indexOf("# Keyspace")),
      fc.nat(replies.nodes.length - 1),
      (inInfo, inNodes) => {
        const cut = replies.nodes.slice(0, inNodes).trimEnd();
        return (
          !read({ info: replies.info.slice(0, inInfo) }).server && !read({ nodes: cut }).server
        );
      },
    ),
    { seed: 1 },
  );
});

test("the pool reads a snapshot as this thread does", async () => {
  const snapshot = [{ uid: "1", replies }, { silence: "it has not started" }];
  expect(await analyse("analyseMembers", snapshot)).toEqual(snapshot.map(readObservation));
});

test.each([
  ["silent", undefined, "did not answer in time"],
  ["garbled", "HTTP/1.1 400\r\n", "garbled"],
])("a %s server fails its command, and closes its connection", async (_name, answer, message) => {
  const socket = { data: (peer) => void (answer && peer.write(answer)) };
  using server = Bun.listen({ hostname: "127.0.0.1", port: 0, socket });
  using connection = await Connection.open({ host: "127.0.0.1", port: server.port });
  await expect(connection.call(["INFO"], { timeoutMs: answer ? 5000 : 50 })).rejects.toThrow(
    message,
  );
  expect(connection.isOpen).toBe(false);
});

test.each([
  [["failed a", "failed a", "success a", "failed a"], { to: "a", count: 2 }],
  [["failed b", "failed a"], { to: "b", count: 1 }],
  [["success a", "failed a"], undefined],
])("of the exports %j, only the latest failures count", (jobs, expected) => {
  const migrations = jobs
    .map((job) => job.split(" "))
    .map(([state, to]) => ["operation", "EXPORT", "state", state, "target_node", to]);
  const { server } = readObservation({ uid: "1", replies: { ...replies, migrations } });
  expect(server.cluster.failedMoves).toEqual(expected && { ...expected, message: "" });
});
