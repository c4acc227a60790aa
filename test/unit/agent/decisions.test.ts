import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { Accounts } from "../../../src/agent/accounts.ts";
import { readUsage } from "../../../src/agent/metrics.ts";
import { unframe } from "../../../src/agent/protocol/connect.ts";
import { frame } from "../../../src/agent/protocol/event-stream.ts";
import { Failure } from "../../../src/agent/protocol/failure.ts";
import { Message } from "../../../src/agent/protocol/message.ts";

const PASSWD = "root:x:0:0::/root:\nbroken\nuser:x:1000:1000::/home/user:\napp:x:7:7::/app:\n";
const accounts = (passwd, uid) => new Accounts(passwd, "", { uid, gid: uid, home: "/" });

test.each([
  [PASSWD, 0, "", "", "user"],
  [PASSWD, 0, "", "app", "app"],
  [PASSWD, 0, "root", "app", "root"],
  [PASSWD, 7, "", "user", "app"],
  ["", 0, "user", "", "root"],
  ["", 55, "", "", "55"],
])("chooses the account, case %#", (passwd, uid, asked, sandboxDefault, name) => {
  expect(accounts(passwd, uid).choose(asked, sandboxDefault).name).toBe(name);
});

test("refuses an account that is missing or out of reach", () => {
  expect(() => accounts(PASSWD, 0).choose("ghost")).toThrow('no user "ghost"');
  expect(() => accounts(PASSWD, 7).choose("user")).toThrow("only root can change user");
});

test("a frame is read back whole, and refused when cut", async () => {
  const property = fc.property(
    fc.dictionary(fc.string(), fc.string({ unit: "grapheme" })),
    fc.nat(),
    (message, cut) => {
      const bytes = frame(message);
      expect(unframe(bytes).toString()).toBe(JSON.stringify(message));
      expect(() => unframe(bytes.subarray(0, cut % bytes.length))).toThrow(Failure);
    },
  );
  await fc.assert(property, { seed: 1 });
});

test("a field has the type that was asked for, or is refused by name", async () => {
  const types = {
    text: "string",
    flag: "boolean",
    count: "number",
    texts: "object",
    environment: "object",
  };
  const property = fc.property(
    fc.jsonValue(),
    fc.constantFrom(...Object.keys(types)),
    (field, reader) => {
      let value: unknown;
      try {
        value = Message.parse(JSON.stringify({ field }))[reader]("field");
      } catch (error) {
        return error instanceof Failure && error.message.startsWith("field");
      }
      return typeof value === types[reader];
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

const MACHINE = {
  "/proc/meminfo": "MemTotal: 100 kB\nMemAvailable: 60 kB\nCached: 10 kB\n",
  "/proc/stat": "cpu  100 0 200 900\n",
};
const LIMITED = { cpus: 0.5, cpuSeconds: 2, memoryTotal: 5000, memoryUsed: 700, memoryCache: 300 };

test.each([
  [
    "cgroup v2",
    {
      "cpu.max": "50000 100000\n",
      "cpu.stat": "usage_usec 2000000\n",
      "memory.max": "5000\n",
      "memory.current": "1000\n",
      "memory.stat": "anon 1\nfile_mapped 2\nfile 300\n",
    },
    LIMITED,
  ],
  [
    "cgroup v1",
    {
      "cpu/cpu.cfs_quota_us": "50000\n",
      "cpu/cpu.cfs_period_us": "100000\n",
      "cpuacct/cpuacct.usage": "2000000000\n",
      "memory/memory.limit_in_bytes": "5000\n",
      "memory/memory.usage_in_bytes": "1000\n",
      "memory/memory.stat": "total_cache 300\n",
    },
    LIMITED,
  ],
  [
    "the machine",
    { "cpu.max": "max 100000\n", "memory.max": "max\n" },
    { cpus: 4, cpuSeconds: 3, memoryTotal: 102_400, memoryUsed: 40_960, memoryCache: 10_240 },
  ],
])("reads usage from %s", (_, cgroup, usage) => {
  expect(
    readUsage((path) => MACHINE[path] ?? cgroup[path.replace("/sys/fs/cgroup/", "")] ?? "", 4),
  ).toEqual(usage);
});
