import { join } from "node:path";
import { Cluster, Redis } from "iovalkey";
import { Namespaces, Pods, Secrets, Services, secretData } from "../../src/kube/builtin.ts";
import type { Resource } from "../../src/kube/resource.ts";
import type { Health } from "../../src/runtime/controller/conditions.ts";
import type { AnyCustom } from "../../src/runtime/kinds/kind.ts";
import type { NodeStatus } from "../../src/valkey/fields.ts";
import { decode } from "../../src/valkey/instance/instance.ts";
import { valkeyPart } from "../../src/valkey/part.ts";
import { Connection, type ValkeyCommand } from "../../src/valkey/protocol/connection.ts";
import { clusterScript, installCrds, kube, kubectl, newNamespace, untilHealth } from "./cluster.ts";
import { DAVIT, output, ROOT } from "./command.ts";
import { startDavit } from "./davit.ts";
import { eventually } from "./eventually.ts";
import { kubeconfigFor } from "./part-login.ts";

export const VALKEY = "localhost/valkey:9";
export const REDIS = "localhost/redis:7.2";
const PATIENCE = { timeoutMs: 200_000, everyMs: 250 };

export const patiently = <T>(probe: () => T | Promise<T>) => eventually(probe, PATIENCE);

/** davit, with no more rights than it asks for and no sight of node_modules, and a restricted namespace. */
export async function startValkeyRig(config: object = {}) {
  await installCrds();
  const hide = `mount -t tmpfs none "$0" && exec "$@"`;
  const options = {
    config: { controllers: ["valkey"], ...config },
    args: ["--kubeconfig", await kubeconfigFor(valkeyPart)],
    command: ["unshare", "--mount", "sh", "-c", hide, join(ROOT, "node_modules"), DAVIT],
  };
  const namespace = await newNamespace("valkey", {
    "pod-security.kubernetes.io/enforce": "restricted",
  });
  const rig = {
    namespace,
    davit: await startDavit(options),
    kill: () => rig.davit.stop("SIGKILL"),
    /** With these keys of its config file changed from now on. */
    async revive(changes: object = {}): Promise<void> {
      await rig.kill();
      Object.assign(options.config, changes);
      rig.davit = await startDavit(options);
    },
    cli: (...args: string[]) => output([DAVIT, "valkey", ...args, "-n", namespace]),
    kubectl: (...args: string[]) => kubectl(["-n", namespace, ...args]),
    async setSecret(name: string, values: Record<string, string>): Promise<void> {
      await kube.apply(Secrets, { metadata: { namespace, name }, data: secretData(values) });
    },
    secret: async (name: string) =>
      decode((await eventually(() => kube.get(Secrets, { namespace, name }))).data),
    async create<T extends AnyCustom>(kind: Resource<T>, name: string, spec: object) {
      await kube.create(kind, { metadata: { namespace, name }, spec } as never);
      return new Handle(kind, namespace, name);
    },
    /** Removes every instance, so that the next test has the processor to itself. */
    async clear(): Promise<void> {
      // A test that failed may have left davit dead, and finalizers would then hold this up.
      if (Bun.peek.status(rig.davit.exited) !== "pending") await rig.revive();
      await rig.kubectl("delete", "vkc,vkf,vks,vku,vkb", "--all");
      await rig.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false");
    },
    async stop(): Promise<void> {
      await rig.revive();
      await rig.clear();
      await rig.kill();
      const own = await kube.get(Namespaces, { name: namespace });
      if (own) await kube.delete(Namespaces, own);
    },
  };
  return rig;
}

export class Handle<T extends AnyCustom> {
  readonly ref: { namespace: string; name: string };

  constructor(
    readonly kind: Resource<T>,
    namespace: string,
    name: string,
  ) {
    this.ref = { namespace, name };
  }

  until(state: Health["state"] = "ready", reason?: string) {
    return untilHealth(this.kind, this.ref, { state, reason, timeoutMs: PATIENCE.timeoutMs });
  }

  read(): Promise<T> {
    return eventually(() => kube.get(this.kind, this.ref));
  }

  patch(spec: object): Promise<T> {
    return kube.patch(this.kind, this.ref, { spec });
  }

  annotate(annotations: object): Promise<T> {
    return kube.patch(this.kind, this.ref, { metadata: { annotations } });
  }

  async nodes(): Promise<NodeStatus[]> {
    return ((await this.read()).status as { nodes?: NodeStatus[] }).nodes ?? [];
  }

  async primary(shard = 0): Promise<string> {
    const isIt = (node: NodeStatus) => node.role === "primary" && (node.shard ?? 0) === shard;
    return (await patiently(async () => (await this.nodes()).find(isIt))).pod;
  }

  pods() {
    const labelSelector = `app.kubernetes.io/instance=${this.ref.name},davit.dev/role!=sentinel`;
    return kube.list(Pods, { namespace: this.ref.namespace, labelSelector });
  }

  async uids(): Promise<string[]> {
    return (await this.pods()).map(({ metadata }) => metadata.uid);
  }

  /** Waits until none of these Pods is left, and davit has seen those that took their place. */
  async untilReplaced(uids: string[]) {
    await patiently(async () => (await this.uids()).every((uid) => !uids.includes(uid)));
    return this.untilCurrent();
  }

  /** Ready, by a status that is about the Pods that there are now. */
  untilCurrent() {
    return patiently(async () => {
      const object = await this.until();
      const [pods, nodes] = [await this.pods(), await this.nodes()];
      const isSeen = pods.every(
        ({ metadata, status }) =>
          !metadata.deletionTimestamp &&
          nodes.some(({ pod, ip }) => pod === metadata.name && ip && ip === status?.podIP),
      );
      return isSeen && pods.length === nodes.length && object;
    });
  }

  async login() {
    const name = `${this.ref.name}-connection`;
    const values = decode((await eventually(() => kube.get(Secrets, { ...this.ref, name }))).data);
    const ca = values["ca.crt"];
    return {
      password: values.password || undefined,
      tls: ca ? { ca, servername: values.host } : undefined,
    };
  }

  async connect(pod: string, login: object = {}): Promise<Connection> {
    const host = (await kube.get(Pods, { ...this.ref, name: pod }))?.status?.podIP ?? "";
    if (!host) throw new Error(`${pod} has no address`);
    return Connection.open({ host, port: 6379, ...(await this.login()), ...login });
  }

  async ask(pod: string, ...command: ValkeyCommand): Promise<unknown> {
    using connection = await this.connect(pod);
    return await connection.call(command);
  }

  async askAll(...command: ValkeyCommand): Promise<unknown[]> {
    return Promise.all(
      (await this.pods()).map(({ metadata }) => this.ask(metadata.name, ...command)),
    );
  }

  /** Ends the server's process at once. Its Pod stays, and the container is started again. */
  async crash(pod: string, signal = "SIGKILL"): Promise<void> {
    const { id, onNode } = await this.#container(pod);
    await onNode("ctr", "task", "kill", "-s", signal, id);
  }

  /** Drops the packets between the Pod and these addresses, until the result is disposed of. */
  async cutOff(pod: string, from = "0.0.0.0/0"): Promise<AsyncDisposable> {
    const { id, onNode } = await this.#container(pod);
    const [, pid = ""] = new RegExp(`${id} +(\\d+)`).exec(await onNode("ctr", "task", "ls")) ?? [];
    const nft = (script: string) => onNode("nsenter", "--target", pid, "--net", "nft", script);
    await nft(`add table ip cut;
      add chain ip cut from { type filter hook input priority 0; ip saddr ${from} drop; };
      add chain ip cut toward { type filter hook output priority 0; ip daddr ${from} drop; }`);
    return { [Symbol.asyncDispose]: async () => void (await nft("delete table ip cut")) };
  }

  async #container(pod: string) {
    const { spec, status } = await eventually(() => kube.get(Pods, { ...this.ref, name: pod }));
    const node = spec.nodeName?.slice("node".length) ?? "";
    return {
      id: status?.containerStatuses?.[0]?.containerID?.split("//")[1] ?? "",
      onNode: (...command: string[]) => clusterScript("node-exec", node, ...command),
    };
  }

  /** A stock client, by way of the instance's Service. */
  async client(): Promise<Redis | Cluster> {
    const isCluster = this.kind.kind === "ValkeyCluster";
    const name = isCluster ? this.ref.name : `${this.ref.name}-rw`;
    const host = (await eventually(() => kube.get(Services, { ...this.ref, name }))).spec
      ?.clusterIP;
    const options = { ...(await this.login()), connectTimeout: 500, commandTimeout: 3000 };
    const client = isCluster
      ? new Cluster([{ host, port: 6379 }], {
          redisOptions: options,
          clusterRetryStrategy: () => 100,
        })
      : new Redis({ host, ...options, retryStrategy: () => 20, maxRetriesPerRequest: null });
    client.on("error", () => undefined);
    return client;
  }

  /** Writes without pause, and remembers each write that was acknowledged. */
  async startWriter(pauseMs = 10) {
    const client = await this.client();
    const prefix = crypto.randomUUID().slice(0, 8);
    const acknowledged: { key: string; at: number }[] = [];
    let isStopped = false;
    const writing = (async () => {
      for (let i = 0; !isStopped; i++, await Bun.sleep(pauseMs)) {
        const key = `${prefix}:${i}`;
        await client.set(key, key).then(
          () => acknowledged.push({ key, at: performance.now() }),
          () => undefined,
        );
      }
      client.disconnect();
    })();
    const progress = async (): Promise<void> => {
      const goal = acknowledged.length + 20;
      await eventually(() => acknowledged.length >= goal, { timeoutMs: 120_000, everyMs: 20 });
    };
    await progress();
    return {
      acknowledged,
      progress,
      async stop(): Promise<string[]> {
        await progress().finally(() => (isStopped = true));
        await writing;
        return acknowledged.map(({ key }) => key);
      },
      [Symbol.dispose](): void {
        isStopped = true;
      },
    };
  }

  /** Writes some keys, and waits until the replicas have them. */
  async fill(): Promise<string[]> {
    const keys = await (await this.startWriter(0)).stop();
    for (const { pod, role } of await this.nodes()) {
      if (role !== "primary") continue;
      await patiently(async () => {
        const info = String(await this.ask(pod, "INFO", "replication"));
        const offset = Number(/master_repl_offset:(\d+)/.exec(info)?.[1]);
        await Bun.sleep(1100);
        const later = String(await this.ask(pod, "INFO", "replication"));
        return [...later.matchAll(/,offset=(\d+)/g)].every(([, at]) => Number(at) >= offset);
      });
    }
    return keys;
  }

  /** Those of the keys that a client cannot find. Errors are tried again; answers are final. */
  async missing(keys: readonly string[]): Promise<string[]> {
    if (keys.length === 0) throw new Error("there is no key to look for");
    const values = await patiently(async () => {
      const client = await this.client();
      const timeout = Bun.sleep(20_000).then(() => Promise.reject(new Error("no answer")));
      try {
        return await Promise.race([Promise.all(keys.map((key) => client.get(key))), timeout]);
      } finally {
        client.disconnect();
      }
    });
    return keys.filter((key, i) => values[i] !== key);
  }
}
