// What a team and its admin ask afterwards, through the CLI.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Events } from "../../src/kube/builtin.ts";
import { kube, kubectl } from "../support/cluster.ts";
import { davit as cli } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { namespaceAdmin } from "../support/part-login.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";
import { folderOf } from "./rig.ts";

let rig;
beforeAll(async () => {
  rig = await startRig("MinIO");
  const resources = { limits: { memory: "200Mi", cpu: "1" }, requests: { cpu: "10m" } };
  const containers = [{ name: "main", image: "localhost/bash:1", resources }];
  await rig.pool("base", { warm: 2, logCommands: true, template: { spec: { containers } } });
});
afterAll(() => rig.stop());

async function davit(args, env = rig.env) {
  const { code, stdout, stderr } = await cli(["sandbox", ...args], { env });
  if (code !== 0) throw new Error(stderr);
  return stdout;
}
const itemsOf = async (...args) => JSON.parse(await davit([...args, "-o", "json"])).items;

test("history and usage say who used what and why it failed, also after a restart", async () => {
  const busy = await rig.create("base", { metadata: { run: "7" } });
  await outputOf(busy, "i=0; while ((i < 300000)); do ((i++)); done; true");
  await rig.store(busy);
  await busy.connect();
  const greedy = await rig.create("base", { metadata: { run: "8" } });
  await expect(outputOf(greedy, "tail /dev/zero")).rejects.toThrow("ran out of memory");
  const { events } = (await rig.davit.call("GET", `/v1/sandboxes/${greedy.sandboxId}/activity`))
    .body;
  expect(events.map(({ message }) => message).join("\n")).toMatch(
    /tail \/dev\/zero\n.*out of memory/,
  );

  expect(await davit(["list", "--metadata", "run=7"])).toMatch(/ in \d+m\S* +run=7\n$/);
  expect(await itemsOf("list", "--deadline-before", "1m")).toEqual([]);
  await expect(davit(["list", "--status", "Bogus"])).rejects.toThrow("Completed");
  await expect(davit(["kill"])).rejects.toThrow("--all");
  expect(await davit(["kill", "--metadata", "run=8"])).toBe(`${greedy.sandboxId} released\n`);
  await davit(["kill", "--all"]);

  await eventually(async () => (await itemsOf("history")).length === 2);
  await rig.davit.stop();
  await rig.restart();
  const [first, second] = await eventually(() => itemsOf("usage", "--by", "metadata.run"));
  expect([first.group, first.cpuSeconds > 0.2, first.oomKills]).toEqual([["7"], true, 0]);
  expect([second.oomKills, second.peakMemory > 150 * 2 ** 20]).toEqual([1, true]);
  expect(await davit(["history", greedy.sandboxId])).toContain("Completed, 1 OOM-killed");
  expect((await kube.list(Events, rig)).map(({ reason }) => reason)).toContain("OutOfMemory");
});

test("logs --commands tells of each start and exit, oldest first and as text", async () => {
  const { sandboxId: id } = await rig.create("base");
  await expect(davit(["exec", id, "--", "sh", "-c", "exit 3", "\x1b[2J"])).rejects.toThrow();
  const log = await davit(["logs", id, "--commands"]);
  expect(log).toMatch(/The sandbox started\n.* started as .*exit 3.*\n.* ended with .*3\n$/);
  expect(log).not.toContain("\x1b");
  expect(await davit(["logs", id, "--commands", "--tail", "1"])).toMatch(/^.* ended with .*3\n$/);
  await davit(["kill", id]);
});

test("cp carries a folder in and out, and nothing that a sandbox names leads outside", async () => {
  const { sandboxId: id } = await rig.create("base");
  const folder = folderOf({ "tree/run's.sh": "echo ran", "tree/deep/é x": "text" });
  const big = crypto.getRandomValues(new Uint8Array(3_000_000));
  await Bun.write(join(folder, "tree/big"), big);
  chmodSync(join(folder, "tree/run's.sh"), 0o755);
  mkdirSync(join(folder, "tree/empty"));
  await davit(["cp", join(folder, "tree"), `${id}:/tmp`]);
  expect(
    await davit(["exec", id, "--", "sh", "-c", "ln -s /etc /tmp/tree/link; /tmp/tree/r*"]),
  ).toBe("ran\n");
  const back = join(folder, "back");
  await davit(["cp", `${id}:/tmp/tree`, back]);
  expect(readdirSync(back, { recursive: true }).sort()).toEqual([
    "big",
    "deep",
    "deep/é x",
    "empty",
    "run's.sh",
  ]);
  expect(readFileSync(join(back, "big")).equals(big)).toBe(true);
  expect(statSync(join(back, "run's.sh")).mode & 0o100).toBe(0o100);
  await expect(davit(["cp", `${id}:/absent`, back])).rejects.toThrow("absent");
  await davit(["kill", id]);
});

test("a namespace's admin makes, lists and revokes its keys, which can expire", async () => {
  const admin = { KUBECONFIG: await namespaceAdmin(rig.namespace) };
  const key = (...args) => davit(["key", ...args, "-n", rig.namespace], admin);
  const opens = (secret) =>
    davit(["list"], { ...rig.env, E2B_API_KEY: secret.trim() }).then(Boolean, () => false);
  const lasting = await key("create", "ci");
  await eventually(() => opens(lasting));
  const sandbox = await rig.create("base", {
    apiKey: lasting.trim(),
    network: { allowPublicTraffic: false },
  });
  const headers = {
    "x-sandbox-id": sandbox.sandboxId,
    "x-sandbox-port": "49983",
    "agentbox-api-key": lasting.trim(),
  };
  const routed = async () => (await fetch(`${rig.connection.sandboxUrl}/envs`, { headers })).status;
  expect(await routed()).toBe(200);
  expect((await itemsOf("list", "--key", "ci")).map(({ sandboxId }) => sandboxId)).toEqual([
    sandbox.sandboxId,
  ]);

  await key("create", "brief", "--expires-in", "1s");
  await eventuallyPasses(async () => expect(await key("list")).toMatch(/brief .* expired/));
  await eventuallyPasses(async () =>
    expect(await kubectl(["get", "sbk", "-n", rig.namespace])).toContain("Expired"),
  );
  await key("revoke", "ci");
  await eventually(async () => !(await opens(lasting)) && (await routed()) === 401);
  await expect(davit(["key", "create", "-n", "default"], admin)).rejects.toThrow(
    /forbidden|cannot/i,
  );
});
