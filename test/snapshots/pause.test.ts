// What a pause keeps, what wakes a sandbox, and how exactly its files come back.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { realpathSync } from "node:fs";
import { Sandbox } from "e2b";
import { Pods } from "../../src/kube/builtin.ts";
import { clusterScript, kube } from "../support/cluster.ts";
import { freePorts } from "../support/command.ts";
import { startDavit } from "../support/davit.ts";
import { eventually } from "../support/eventually.ts";
import { patchPool, startEnvoyFor, untilWarm, WEB_CONTAINER } from "../support/sandbox.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";

const routerPort = `127.0.0.1:${freePorts(1)[0]}`;
let rig;
let router;
beforeAll(async () => {
  rig = await startRig("a folder", { sandbox: { routers: [routerPort] } });
  router = await startDavit({
    args: ["--router-only"],
    config: { listen: { controlPlane: routerPort } },
  });
  await rig.pool("frozen", { warm: 1, snapshots: undefined });
  // A server that takes a while to start, as most do.
  const command = ["sh", "-c", `sleep 0.5; ${WEB_CONTAINER.command[2]}`];
  const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };
  await rig.pool("web", {
    warm: 1,
    template: { spec: { containers: [{ ...WEB_CONTAINER, command, readinessProbe }] } },
  });
});
afterAll(async () => {
  await router.stop();
  await rig.stop();
});

const get = (proxy, sandbox, path = "/", headers = {}) =>
  fetch(`http://${proxy}${path}`, {
    headers: { host: `8080-${sandbox.sandboxId}.localhost`, ...headers },
  });

/** The sandbox's root and its processes, as its node sees them. */
async function onNode(sandbox, script) {
  const { spec, status } = await kube.get(Pods, {
    namespace: rig.namespace,
    name: (await rig.view(sandbox)).podName,
  });
  const exec = (...command) => clusterScript("node-exec", spec.nodeName.slice(4), ...command);
  const [, pid] = new RegExp(
    `${status.containerStatuses[0].containerID.split("//")[1]} +(\\d+)`,
  ).exec(await exec("ctr", "task", "ls"));
  return exec("sh", "-ec", script, `/proc/${pid}/root/`);
}

test("a pause stops every process, and they go on with their terminal, listener and deadline", async () => {
  const sandbox = await rig.create("frozen");
  await outputOf(sandbox, "echo hi > /tmp/index.html; httpd -p 8080 -h /tmp");
  const timed = await sandbox.commands.run("sleep 600", { background: true, timeoutMs: 600_000 });
  const halted = await outputOf(sandbox, "sleep 600 & kill -STOP $!; echo -n $!");
  let screen = "";
  const onData = (data) => {
    screen += Buffer.from(data);
  };
  const { pid } = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  await sandbox.pty.sendInput(pid, Buffer.from(`awk '{ print "got-" $0 }'\nbefore\n`));
  await eventually(() => screen.includes("got-before"));
  const states = async () =>
    (await onNode(sandbox, 'cd "$0"proc; cat [0-9]*/stat | cut -d" " -f1,3')).trim().split("\n");
  for (let round = 0; round < 5; round++) {
    expect(await sandbox.pause()).toBe(true);
    if (round === 0) {
      expect((await states()).filter((it) => !/^1 |T$/.test(it))).toEqual([]);
      expect([await sandbox.pause(), await sandbox.isRunning()]).toEqual([false, false]);
      await expect(sandbox.setTimeout(1000)).rejects.toThrow("paused");
    }
    await sandbox.connect();
  }
  await sandbox.pty.connect(pid, { onData });
  await sandbox.pty.sendInput(pid, Buffer.from("after\n"));
  await eventually(() => screen.includes("got-after"));
  expect((await states()).filter((it) => it.endsWith("T"))).toEqual([`${halted} T`]);
  expect(await (await get(rig.davit.listen.gateway, sandbox)).text()).toBe("hi\n");
  expect((await sandbox.commands.list()).map((it) => it.pid)).toContain(timed.pid);

  await expect(sandbox.createSnapshot()).rejects.toThrow("spec.snapshots.contents");
  await expect(sandbox.fork()).rejects.toThrow("spec.snapshots.contents");
  await sandbox.createSnapshot({ mode: "filesystem" });
  await sandbox.pause({ mode: "filesystem" });
  await sandbox.connect();
  expect(await outputOf(sandbox, "cat /tmp/index.html; pidof httpd awk || true")).toBe("hi\n");
  await sandbox.kill();
});

test("a request wakes a stored sandbox, through the gateway, a router of its own and Envoy", async () => {
  const envoy = await startEnvoyFor(rig.davit);
  const lifecycle = { onTimeout: "pause", autoResume: true };
  const sandbox = await rig.create("web", { lifecycle, network: { allowPublicTraffic: false } });
  const token = { "e2b-traffic-access-token": sandbox.trafficAccessToken };
  await sandbox.files.write("/tmp/note", "kept");
  try {
    for (const proxy of [rig.davit.listen.gateway, router.listen.gateway, envoy.address]) {
      await sandbox.setTimeout(0);
      await rig.untilStored(sandbox);
      expect((await get(proxy, sandbox, "/note")).status).toBe(403);
      // Envoy's own patience is 10 s, and no Pod is to be had for longer than that.
      if (proxy === envoy.address)
        await patchPool(rig.namespace, "web", { maxReplicas: 0 }).then(() =>
          untilWarm(rig.namespace, "web", 0),
        );
      const reply = get(proxy, sandbox, "/note", token);
      if (proxy === envoy.address)
        await Bun.sleep(10_500).then(() => patchPool(rig.namespace, "web", { maxReplicas: 9 }));
      expect(await (await reply).text()).toBe("kept");
      expect((await sandbox.getInfo()).endAt - Date.now()).toBeGreaterThan(200_000);
    }
  } finally {
    await envoy.stop();
  }
  await sandbox.kill();
});

const CHANGES = String.raw`
  mkdir -p new/$'\xff\xfe' new/shut; echo bytes > new/$'\xff\xfe/a\nb'; head -c 9000000 /dev/urandom > new/large
  ln new/large new/again; ln -s /nowhere new/dangling; mkfifo new/pipe; echo secret > new/shut/in
  dd if=/dev/urandom of=new/sparse bs=1 count=1 seek=900000000; chmod 000 new/shut/in new/shut; chmod 4750 new/large
  echo scratch > /scratch/a`;

test.each([
  [
    "root",
    {},
    "chown 12:34 new/sparse; rm /bin/wc; echo more >> /etc/group; mv /home/user /home/moved",
  ],
  [
    "nobody",
    {
      runAsUser: 4000,
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
    },
    "true",
  ],
])(
  "the tree of a sandbox that runs as %s comes back exactly, twice",
  async (name, securityContext, more) => {
    const container = {
      name: "main",
      image: "localhost/bash:1",
      securityContext,
      volumeMounts: [{ name: "scratch", mountPath: "/scratch" }],
    };
    await rig.pool(name, {
      template: { spec: { containers: [container], volumes: [{ name: "scratch", emptyDir: {} }] } },
    });
    const sandbox = await rig.create(name);
    await outputOf(
      sandbox,
      `set -e; cd /tmp; ${CHANGES}; ${more}`,
      name === "root" ? { user: "root" } : {},
    );
    await sandbox.files.write("/tmp/new/tagged", "x", { metadata: { a: "b" } });
    // A user who is not root cannot set the times of root's folders.
    const paths =
      name === "root" ? "bin etc/group home lib tmp usr scratch" : "bin tmp/new scratch/a";
    const manifest = () =>
      onNode(
        sandbox,
        `${realpathSync(".tools/python/bin/python")} ${realpathSync("test/fixtures/manifest.py")} "$0" ${paths}`,
        // The agent's own add-on, which each new agent unpacks again, is no part of a snapshot.
      ).then((lines) => lines.replace(/^.*\.bun-.*\n/gm, ""));
    const before = await manifest();
    expect(before).toContain("user.e2b.a");
    for (let round = 0; round < 2; round++) {
      await rig.store(sandbox);
      await Sandbox.connect(sandbox.sandboxId, rig.connection);
      expect(await manifest()).toBe(before);
    }
    await sandbox.kill();
  },
);
