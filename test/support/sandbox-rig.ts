// davit with an object store, a tenant, and pools that store paused sandboxes.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Sandbox } from "e2b";
import { Secrets, secretData } from "../../src/kube/builtin.ts";
import { SandboxSnapshots } from "../../src/sandbox/kinds.ts";
import { sandboxPart } from "../../src/sandbox/part.ts";
import { installCrds, kube, kubectl, newNamespace, STATE } from "./cluster.ts";
import { davit as cli } from "./command.ts";
import { eventually, eventuallyPasses } from "./eventually.ts";
import { MINIO_KEYS, startMinio } from "./minio.ts";
import { kubeconfigFor } from "./part-login.ts";
import { BASH_POOL, createPool, type SandboxDavit, startSandboxDavit } from "./sandbox.ts";

type Named = Pick<Sandbox, "sandboxId">;

export const STORING = { contents: "Files", keepPodFor: "0s" };

export async function startRig(kind: "a folder" | "MinIO", more: object = {}) {
  await installCrds();
  const namespace = await newNamespace("snapshots");
  const directory = join(STATE, namespace);
  mkdirSync(directory);
  const minio = kind === "MinIO" ? await startMinio() : undefined;
  const s3 = minio && { ...minio.settings, prefix: "in/here", credentialsSecret: "davit-s3" };
  const config = { objectStore: s3 ? { s3 } : { directory }, ...more };
  const args = ["--kubeconfig", await kubeconfigFor(sandboxPart)];
  const start = (own: object = {}) => startSandboxDavit({ config: { ...config, ...own }, args });
  const davit = await start();
  await kube.apply(Secrets, {
    metadata: { namespace: "davit-system", name: "davit-s3" },
    data: secretData(MINIO_KEYS),
  });
  const apiKey = (await cli(["sandbox", "key", "create", "-n", namespace])).stdout.trim();
  const connectionTo = ({ listen }: Pick<SandboxDavit, "listen">) => ({
    apiUrl: `http://${listen.api}`,
    sandboxUrl: `http://${listen.gateway}`,
    apiKey,
  });
  const connection = connectionTo(davit);
  await eventuallyPasses(() => Sandbox.list(connection).nextItems());
  const rig = {
    namespace,
    directory,
    minio,
    davit,
    start,
    connection,
    connectionTo,
    env: {
      E2B_API_URL: connection.apiUrl,
      E2B_SANDBOX_URL: connection.sandboxUrl,
      E2B_VOLUME_API_URL: connection.apiUrl,
      E2B_API_KEY: apiKey,
    },
    pool: (name: string, spec: object = {}) =>
      createPool(namespace, name, { warm: 0, snapshots: STORING, ...BASH_POOL, ...spec }),
    create: (template: string, options: object = {}) =>
      Sandbox.create(template, { ...connection, ...options }),
    view: async (sandbox: Named) => (await rig.davit.get(sandbox.sandboxId)).body,
    records: () => kube.list(SandboxSnapshots, { namespace }),
    untilStored: (sandbox: Named) =>
      eventually(async () => {
        const view = await rig.view(sandbox);
        if (view.status !== "Paused" || view.podName) throw new Error(JSON.stringify(view));
        return true;
      }),
    async store(sandbox: Sandbox) {
      await sandbox.pause();
      await rig.untilStored(sandbox);
    },
    /** The store's objects, read and written behind davit's back. */
    async keys() {
      if (minio)
        return ((await minio.client.list({ prefix: "in/here/sandboxes/" })).contents ?? []).map(
          ({ key }) => key,
        );
      return readdirSync(directory, { recursive: true, encoding: "utf8" }).filter((it) =>
        /\/\d{6}(\.partial)?$/.test(it),
      );
    },
    read: async (key: string) =>
      minio ? minio.client.file(key).bytes() : readFileSync(join(directory, key)),
    write: async (key: string, bytes: Uint8Array) =>
      minio ? minio.client.write(key, bytes) : writeFileSync(join(directory, key), bytes),
    /** On the same ports, so that clients' handles go on. */
    async restart() {
      await rig.davit.stop("SIGKILL");
      rig.davit = await start({ listen: davit.listen });
    },
    async stop() {
      await kubectl(["delete", "pods,sbp,sbs", "--all", "-n", namespace]);
      await rig.davit.stop();
      await minio?.[Symbol.asyncDispose]();
    },
  };
  return rig;
}

export const outputOf = async (sandbox: Sandbox, command: string, options = {}) =>
  (await sandbox.commands.run(command, options)).stdout;
