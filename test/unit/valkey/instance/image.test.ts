import { expect, test } from "bun:test";
import { objectionTo } from "../../../../src/valkey/workloads/image.ts";

test.each([
  ["Redis 7.2.11", "Valkey server v=9.1.0", undefined],
  ["Valkey 8.1.0", "Valkey server v=9.1.0", undefined],
  ["Redis 7.4.1", "Redis server v=8.0.0", undefined],
  ["Redis 7.4.1", "Valkey server v=9.1.0", "DowngradeRefused"],
  ["Redis 8.0.0", "Valkey server v=9.1.0", "DowngradeRefused"],
  ["suspended 7.4.1", "Valkey server v=9.1.0", "DowngradeRefused"],
  ["Valkey 9.1.0", "Valkey server v=9.0.3", "DowngradeRefused"],
])("from %s to %s", (from, message, reason) => {
  const [family, version] = from.split(" ");
  const pod = {
    metadata: { name: "check" },
    spec: { containers: [{ name: "server" }] },
    status: { containerStatuses: [{ name: "server", state: { terminated: { message } } }] },
  };
  expect(objectionTo(pod, "new", { version, isRedis: family === "Redis" })?.reason).toBe(reason);
});
