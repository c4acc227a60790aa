// Pausing, resuming and snapshots, beside a claim, a cold Pod, and tar with zstd.

import { mkdirSync, readdirSync, realpathSync } from "node:fs";
import { Sandbox } from "e2b";
import { readOptional } from "../../src/agent/accounts.ts";
import { POD_UID_VARIABLE } from "../../src/agent/contract.ts";
import { Pods } from "../../src/kube/builtin.ts";
import { installCrds, kube, kubectl, newNamespace, STATE } from "../../test/support/cluster.ts";
import { output } from "../../test/support/command.ts";
import { eventually } from "../../test/support/eventually.ts";
import {
  BASH_POOL,
  createPool,
  patchPool,
  podsOf,
  type SandboxDavit,
  startSandboxDavit,
  untilWarm,
} from "../../test/support/sandbox.ts";
import { coldStart, millis } from "../sandbox/timing.ts";
import { compare, interleave, type Measure, type Row } from "../suite.ts";

const STORING = { contents: "Files", keepPodFor: "0s" };

interface Rig {
  readonly davit: SandboxDavit;
  readonly namespace: string;
  create(template: string): Promise<Sandbox>;
  /** Until the pool has just these Pods, so that no start or stop competes for the cores. */
  settle(pool: string, idle: number, claimed: number): Promise<void>;
}

async function echo(sandbox: Sandbox): Promise<void> {
  if ((await sandbox.commands.run("echo hi")).stdout !== "hi\n") throw new Error("wrong output");
}

async function freezeRows({ namespace, create, settle }: Rig, rounds: number): Promise<Row[]> {
  await createPool(namespace, "frozen", {
    warm: 2,
    maxReplicas: 2,
    recycle: "InPlace",
    ...BASH_POOL,
  });
  const held = await create("frozen");
  await held.commands
    .run("sleep 3600", { background: true, timeoutMs: 0 })
    .then((it) => it.disconnect());
  const rested = (work: () => Promise<unknown>) => Bun.sleep(150).then(() => millis(work));
  const { turn, claim } = await interleave(rounds, {
    turn: async () => [
      await rested(() => held.pause()),
      await rested(() => held.connect().then(echo)),
    ],
    async claim() {
      await settle("frozen", 1, 1);
      await Bun.sleep(150);
      const started = performance.now();
      const sandbox = await create("frozen");
      const claimed = performance.now() - started;
      await echo(sandbox);
      const times = [claimed, performance.now() - started];
      await sandbox.kill();
      return times;
    },
  });
  await held.kill();
  await patchPool(namespace, "frozen", { warm: 0 });
  await settle("frozen", 0, 0);
  return [
    ["Pause", "a warm claim"],
    ["Resume of a frozen sandbox, to first output", "a warm claim, to first output"],
  ].map(([name = "", label = ""], i) =>
    compare({
      name,
      unit: "ms",
      of: { label: "davit", values: turn.map((times) => times[i] ?? 0) },
      to: { label, values: claim.map((times) => times[i] ?? 0) },
      target: { atMost: 2 },
      gate: { atMost: 3 },
    }),
  );
}

async function resumeRow({ davit, namespace, create, settle }: Rig, rounds: number): Promise<Row> {
  const sandbox = await create("stored");
  await sandbox.commands.run("head -c 1000000 /dev/urandom > /tmp/work");
  const { resume, cold } = await interleave(rounds, {
    async resume() {
      await sandbox.pause();
      await eventually(async () => (await davit.get(sandbox.sandboxId)).body.podName === "");
      await settle("stored", 1, 0);
      const time = await millis(() => sandbox.connect().then(echo));
      await settle("stored", 1, 1);
      return time;
    },
    cold: () => coldStart(namespace),
  });
  await sandbox.kill();
  return compare({
    name: "Resume from storage with 1 MB changed, to first output",
    unit: "ms",
    of: { label: "a cold Pod", values: cold },
    to: { label: "davit", values: resume },
    target: { atLeast: 5 },
    gate: { atLeast: 2 },
  });
}

/** A sandbox's own file system, by way of its agent's process. */
function rootOf(podUid: string): string {
  const isAgent = (pid: string) =>
    readOptional(`/proc/${pid}/environ`).includes(`${POD_UID_VARIABLE}=${podUid}`);
  const pid = readdirSync("/proc").find(isAgent);
  if (!pid) throw new Error("the sandbox's agent was not found");
  return `/proc/${pid}/root`;
}

/** 10,000 files of 20 kB, cut from a program, which compresses about as an installed package does. */
async function treeRows({ namespace, create, settle }: Rig): Promise<Row[]> {
  const work = `${STATE}/tree`;
  const sh = (script: string) => output(["sh", "-ec", `cd ${work}; ${script}`]);
  const program = await Bun.file(realpathSync(process.execPath)).bytes();
  for (let i = 0; i < 10_000; i++) {
    const at = (i * 20_000) % (program.length - 20_000);
    await Bun.write(`${work}/in/${i % 100}/${i}`, program.subarray(at, at + 20_000));
  }
  await sh("find in > list; tar -cf in.tar in");
  const source = await create("stored");
  await source.files.write("/tmp/in.tar", Bun.file(`${work}/in.tar`), { requestTimeoutMs: 0 });
  await source.commands.run("cd /tmp; tar -xf in.tar; rm in.tar; sync");
  const [pod] = await podsOf(namespace, "stored", `davit.dev/sandbox-id=${source.sandboxId}`);
  const inPod = `${rootOf(pod?.metadata.uid ?? "")}/tmp`;
  const { ours, tar } = await interleave(5, {
    async ours() {
      await settle("stored", 1, 1);
      const save = await millis(() => source.createSnapshot({ name: "tree" }));
      // No refill, which is no part of a restore.
      await patchPool(namespace, "stored", { maxReplicas: 2 });
      let copy: Sandbox | undefined;
      const restore = await millis(async () => {
        copy = await create("tree:default");
      });
      await copy?.kill();
      await settle("stored", 1, 1);
      return [save, restore];
    },
    async tar() {
      await sh(`mkdir ${inPod}/out; sync`);
      const times = [
        await millis(() =>
          sh(
            `tar --xattrs --sparse --no-recursion -C ${inPod} -T list -c | zstd -1 -qf -o out.zst; sync out.zst`,
          ),
        ),
        await millis(() => sh(`zstd -dc out.zst | tar --xattrs -xp -C ${inPod}/out`)),
      ];
      await sh(`rm -r ${inPod}/out; sync`);
      return times;
    },
  });
  await source.kill();
  return ["Save", "Restore"].map((verb, i) =>
    compare({
      name: `${verb} 200 MB in 10,000 files`,
      unit: "ms",
      of: { label: "davit", values: ours.map((times) => times[i] ?? 0) },
      to: { label: "tar and zstd -1", values: tar.map((times) => times[i] ?? 0) },
      target: { atMost: 1 },
    }),
  );
}

async function memoryRow({ davit, create }: Rig): Promise<Row> {
  const peakWith = async (megabytes: number): Promise<number> => {
    const source = await create("stored");
    await source.commands.run(`dd if=/dev/urandom of=/tmp/work bs=1M count=${megabytes}`, {
      timeoutMs: 0,
    });
    let peak = 0;
    const sampler = setInterval(() => {
      peak = Math.max(peak, davit.rssMb());
    }, 20);
    const [fork] = await source
      .fork({ requestTimeoutMs: 600_000 })
      .finally(() => clearInterval(sampler));
    if (!(fork instanceof Sandbox)) throw fork;
    await Promise.all([source.kill(), fork.kill()]);
    return peak;
  };
  const small = await peakWith(200);
  return compare({
    name: "Peak RSS while a snapshot is saved and restored",
    unit: "MB",
    of: { label: "2 GB", values: [await peakWith(2000)] },
    to: { label: "200 MB", values: [small] },
    target: { atMost: 1.2 },
  });
}

export const measure: Measure = async ({ gate }) => {
  await installCrds();
  const namespace = await newNamespace("snapshots");
  const directory = `${STATE}/${namespace}`;
  mkdirSync(directory);
  await using davit = await startSandboxDavit({ config: { objectStore: { directory } } });
  const connection = {
    apiUrl: `http://${davit.listen.api}`,
    sandboxUrl: `http://${davit.listen.gateway}`,
    apiKey: davit.key,
    timeoutMs: 3_600_000,
  };
  const rig: Rig = {
    davit,
    namespace,
    create: (template) => Sandbox.create(`${namespace}/${template}`, connection),
    async settle(pool, idle, claimed) {
      await eventually(
        async () => (await kube.list(Pods, { namespace })).length === idle + claimed,
      );
      await untilWarm(namespace, pool, idle);
    },
  };
  try {
    const rows = await freezeRows(rig, gate ? 9 : 31);
    await createPool(namespace, "stored", { warm: 1, snapshots: STORING, ...BASH_POOL });
    rows.push(await resumeRow(rig, gate ? 3 : 11));
    return gate ? rows : [...rows, ...(await treeRows(rig)), await memoryRow(rig)];
  } finally {
    await kubectl(["delete", "pods,sbp,sbs", "--all", "-n", namespace]);
  }
};
