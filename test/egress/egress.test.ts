// Network rules under a CNI that enforces them. The outside is a network namespace of this test's.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { readlinkSync } from "node:fs";
import { Sandbox } from "e2b";
import { newNamespace } from "../support/cluster.ts";
import { output } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { BASH_POOL, createPool, patchPool } from "../support/sandbox.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";

/** Where davit and the API server are. */
const HUB = "10.200.0.1";
const [A, B] = ["198.51.100.2", "198.51.100.3"];

let rig;
let outside;
let targets;
beforeAll(async () => {
  outside = Bun.spawn(["unshare", "--net", "busybox", "httpd", "-f", "-p", "80", "-h", "examples"]);
  await eventually(
    () => readlinkSync(`/proc/${outside.pid}/ns/net`) !== readlinkSync("/proc/self/ns/net"),
  );
  const here = [
    `link add outside type veth peer name eth0 netns ${outside.pid}`,
    "address add 198.51.100.1/24 dev outside",
    "link set outside up",
  ];
  const there = [
    `address add ${A}/24 dev eth0`,
    `address add ${B}/24 dev eth0`,
    "link set eth0 up",
    "route add default via 198.51.100.1",
  ];
  await output(["ip", "-batch", "-"], { stdin: here.join("\n") });
  await output(["nsenter", "-n", "-t", `${outside.pid}`, "ip", "-batch", "-"], {
    stdin: there.join("\n"),
  });

  rig = await startRig("a folder", {
    sandbox: { networkPolicy: { from: [{ ipBlock: { cidr: `${HUB}/32` } }] } },
  });
  await rig.pool("base", { warm: 1 });
  const namespace = await newNamespace("neighbour");
  await createPool(namespace, "base", { warm: 0, ...BASH_POOL });
  const neighbour = await Sandbox.create(`${namespace}/base`, {
    ...rig.connection,
    apiKey: rig.davit.key,
    timeoutMs: 900_000,
  });
  const address = (await outputOf(neighbour, "hostname -i")).trim();
  targets = { a: `${A} 80`, b: `${B} 80`, neighbour: `${address} 49983`, apiServer: `${HUB} 6443` };
});
afterAll(async () => {
  outside.kill();
  await rig.stop();
});

async function reachedFrom(sandbox) {
  const probes = Object.entries(targets).map(
    ([name, to]) => `timeout 2 nc ${to} -e true && echo ${name} &`,
  );
  const reached = await outputOf(sandbox, `${probes.join(" ")} wait`);
  return reached.split("\n").filter(Boolean).sort();
}

function untilReaches(sandbox, ...names) {
  return eventuallyPasses(async () => expect(await reachedFrom(sandbox)).toEqual(names));
}

test("with a settle time, rules hold from the very next command", async () => {
  const networkPolicy = { from: [{ ipBlock: { cidr: `${HUB}/32` } }], settleTime: "3s" };
  await using patient = await rig.start({ sandbox: { networkPolicy } });
  const sandbox = await Sandbox.create("base", rig.connectionTo(patient));
  expect(await reachedFrom(sandbox)).toEqual(["a", "b"]);
  await sandbox.updateNetwork({ denyOut: [A] });
  expect(await reachedFrom(sandbox)).toEqual(["b"]);
  await sandbox.kill();
});

test("rules narrow the outside, and never open another tenant or the API server", async () => {
  const plain = await rig.create("base");
  const sandbox = await rig.create("base", { network: { denyOut: [B] } });
  await untilReaches(sandbox, "a");
  await untilReaches(plain, "a", "b");
  await sandbox.updateNetwork({ allowOut: [B], denyOut: ["0.0.0.0/0"] });
  await untilReaches(sandbox, "b");
  await rig.store(sandbox);
  await sandbox.connect();
  await untilReaches(sandbox, "b");
  await untilReaches((await sandbox.fork())[0], "b");
  await sandbox.updateNetwork({ allowInternetAccess: false });
  await untilReaches(sandbox);
  await sandbox.updateNetwork({ allowOut: ["0.0.0.0/0"] });
  await untilReaches(sandbox, "a", "b");
  await patchPool(rig.namespace, "base", { network: { internet: false } });
  await untilReaches(sandbox);
  await untilReaches(plain);
});
