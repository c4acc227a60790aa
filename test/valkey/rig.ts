// davit with an object store, and what the tests of backups ask of an instance.

import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { Secrets, secretData } from "../../src/kube/builtin.ts";
import { systemClock } from "../../src/lib/clock.ts";
import { FolderStore } from "../../src/objects/folder.ts";
import { S3Store } from "../../src/objects/s3.ts";
import { ValkeyBackups } from "../../src/valkey/backup/kind.ts";
import { kube, STATE } from "../support/cluster.ts";
import { davit, run } from "../support/command.ts";
import { MINIO_KEYS, startMinio } from "../support/minio.ts";
import { Handle, startValkeyRig, VALKEY } from "../support/valkey.ts";
import { contentsOf, fillWithEveryType } from "../support/valkey-data.ts";

export const COMMON = { image: VALKEY, config: { "enable-debug-command": "yes" } };

export async function startBackupRig(kind: "a folder" | "MinIO") {
  const directory = mkdtempSync(join(STATE, "backups-"));
  const minio = kind === "MinIO" ? await startMinio() : undefined;
  const s3 = minio && { ...minio.settings, prefix: "", credentialsSecret: "davit-s3" };
  const rig = await startValkeyRig({ objectStore: s3 ? { s3 } : { directory } });
  if (s3) {
    await run(["kubectl", "create", "namespace", "davit-system"]);
    const metadata = { namespace: "davit-system", name: "davit-s3" };
    await kube.apply(Secrets, { metadata, data: secretData(MINIO_KEYS) });
  }
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = MINIO_KEYS;
  const keys = async () => ({ accessKeyId, secretAccessKey });
  /** Read and written behind davit's back. */
  const store = s3 ? new S3Store(s3, keys, systemClock) : new FolderStore(directory);
  const { namespace } = rig;
  return Object.assign(rig, {
    minio,
    store,
    handle: (kind, name) => new Handle(kind, namespace, name),
    /** Whatever its exit code. */
    tryCli: (args, options?) =>
      davit(["valkey", args[0], "-n", namespace, ...args.slice(1)], options),
    backups: () => kube.list(ValkeyBackups, { namespace }),
    async stored(name = "") {
      const all = await Array.fromAsync(store.list(`valkey/${namespace}/${name && `${name}/`}`));
      return all.map(({ key }) => key).sort();
    },
    async close() {
      await rig.stop();
      await minio?.[Symbol.asyncDispose]();
    },
  });
}

export async function onPrimaries(instance, work) {
  using open = new DisposableStack();
  const primaries = [];
  for (const { pod, role } of await instance.nodes())
    if (role === "primary") primaries.push(open.use(await instance.connect(pod)));
  return await work(primaries);
}

export const contents = (instance) => onPrimaries(instance, contentsOf);

export async function fill(instance, databases = [0]) {
  await instance.until();
  await onPrimaries(instance, (primaries) => fillWithEveryType(primaries, { databases }));
  return contents(instance);
}

/** Holds each snapshot of the Pod's open, until `release` breaks it off. */
export async function slowSnapshots(instance, pod) {
  await instance.ask(pod, "CONFIG", "SET", "rdb-key-save-delay", 10_000_000);
  return {
    isForked: async () => /rdb_bgsave_in_progress:1/.test(await instance.ask(pod, "INFO")),
    async release() {
      await instance.ask(pod, "CONFIG", "SET", "rdb-key-save-delay", 0);
      await instance.ask(pod, "CLIENT", "KILL", "TYPE", "replica");
    },
  };
}
