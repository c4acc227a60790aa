// A backup beside `valkey-cli --rdb`, a restore beside a server that loads that file, and davit's memory.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { $ } from "bun";
import { ValkeyBackups } from "../../src/valkey/backup/kind.ts";
import { type ValkeyFailover, ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { eventually } from "../../test/support/eventually.ts";
import { type Handle, startValkeyRig, VALKEY } from "../../test/support/valkey.ts";
import { memoryBytes } from "../process-usage.ts";
import { compare, interleave, type Measure } from "../suite.ts";
import { startServer } from "../valkey/local-servers.ts";

const ROUNDS = 3;
const KEYS = 2_000_000;
const KEYS_PER_SCRIPT = 20_000;
/** Values of 120 bytes, which do not compress. */
const FILL = `for i = ARGV[1] + 1, ARGV[2] + 0 do
  redis.call("SET", "key:" .. i, redis.sha1hex(i) .. redis.sha1hex(-i) .. redis.sha1hex(i + 0.5))
end`;
const SPEC = { image: VALKEY, replicas: 0 };
const CLOSELY = { everyMs: 20, timeoutMs: 300_000 };

type Rig = Awaited<ReturnType<typeof startValkeyRig>>;
type Source = Handle<ValkeyFailover>;

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

async function fill(set: Source, from: number, to: number): Promise<void> {
  using server = await set.connect(await set.primary());
  for (let at = from; at < to; at += KEYS_PER_SCRIPT)
    await server.call(["EVAL", FILL, 0, at, at + KEYS_PER_SCRIPT]);
}

function backUp(rig: Rig, name: string): Promise<number> {
  return secondsOf(async () => {
    const instance = { kind: ValkeyFailovers.kind, name: "source" };
    const backup = await rig.create(ValkeyBackups, name, { instance, retain: false });
    await eventually(async () => (await backup.read()).status?.takenAt, CLOSELY);
  });
}

/** Into a server that is running already, so that the start of a Pod is no part of it. */
async function restore(rig: Rig, backup: string, keys: number): Promise<number> {
  const name = `of-${backup}`;
  const copy = await rig.create(ValkeyFailovers, name, SPEC);
  await copy.until();
  const seconds = await secondsOf(async () => {
    await copy.patch({ restoreFrom: { backup } });
    await eventually(
      async () => (await copy.read()).status?.restore?.phase === "Complete",
      CLOSELY,
    );
  });
  await copy.until();
  if ((await copy.ask(`${name}-0`, "DBSIZE")) !== keys) throw new Error("keys are missing");
  await rig.kubectl("delete", `vkf/${name}`, `vkb/${backup}`);
  return seconds;
}

/** A new davit's backup and restore, and the most memory that it held. */
async function roundTrip(rig: Rig, name: string, keys: number) {
  await rig.revive();
  let megabytes = 0;
  const watch = setInterval(() => {
    megabytes = Math.max(megabytes, memoryBytes(rig.davit.pid) / 1e6);
  }, 20);
  try {
    await eventually(() => rig.davit.metric("controller_runtime_reconcile_total"));
    const backup = await backUp(rig, name);
    return { backup, restore: await restore(rig, name, keys), megabytes };
  } finally {
    clearInterval(watch);
  }
}

async function bareRoundTrip(source: Source, folder: string) {
  const [node] = await source.nodes();
  const env = { ...process.env, REDISCLI_AUTH: (await source.login()).password };
  const backup = await secondsOf(() =>
    $`valkey-cli -h ${node?.ip ?? ""} --rdb ${folder}/dump.rdb`.env(env).quiet(),
  );
  const started = performance.now();
  await using server = await startServer(`dir ${folder}`);
  await eventually(async () => (await server.connection.call(["DBSIZE"])) === KEYS, CLOSELY);
  return { backup, restore: (performance.now() - started) / 1000 };
}

export const measure: Measure = async ({ gate }) => {
  if (gate) return [];
  await using cleanup = new AsyncDisposableStack();
  const directory = mkdtempSync(join(tmpdir(), "davit-backups-"));
  cleanup.defer(() => rmSync(directory, { recursive: true }));
  const rig = cleanup.adopt(await startValkeyRig({ objectStore: { directory } }), (it) =>
    it.stop(),
  );
  const source = await rig.create(ValkeyFailovers, "source", SPEC);
  await source.until();
  let count = 0;
  await fill(source, 0, KEYS / 10);
  const { small } = await interleave(ROUNDS, {
    small: () => roundTrip(rig, `b${count++}`, KEYS / 10),
  });
  await fill(source, KEYS / 10, KEYS);
  const { davit, bare } = await interleave(ROUNDS, {
    davit: () => roundTrip(rig, `b${count++}`, KEYS),
    bare: async () => ({ ...(await bareRoundTrip(source, directory)), megabytes: 0 }),
  });
  return [
    compare({
      name: "Back up 2 million keys",
      unit: "s",
      of: { label: "davit", values: davit.map((it) => it.backup) },
      to: { label: "valkey-cli --rdb", values: bare.map((it) => it.backup) },
      target: { atMost: 1.5 },
    }),
    compare({
      name: "Restore 2 million keys",
      unit: "s",
      of: { label: "davit", values: davit.map((it) => it.restore) },
      to: { label: "a server loading the file", values: bare.map((it) => it.restore) },
      target: { atMost: 2 },
    }),
    compare({
      name: "Peak RSS in a backup and a restore",
      unit: "MB",
      of: { label: "2 million keys", values: davit.map((it) => it.megabytes) },
      to: { label: "200,000 keys", values: small.map((it) => it.megabytes) },
      target: { atMost: 1.25 },
    }),
  ];
};
