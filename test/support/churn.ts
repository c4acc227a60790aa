// Keeps all five parts busy, and checks afterwards that nothing was lost, doubled or left behind.
import { ConfigMaps, Deployments, Namespaces } from "../../src/kube/builtin.ts";
import type { Resource } from "../../src/kube/resource.ts";
import { Stacks } from "../../src/stack/kind.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import { WorkspaceClasses, WorkspaceDeployments } from "../../src/workspace/kinds.ts";
import { kube, newNamespace, untilHealth } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { createPool, podsOf, restClient, untilWarm, visit, WEB_POOL } from "./sandbox.ts";
import { Handle, VALKEY } from "./valkey.ts";
import { httpd, literal, registryOf } from "./workloads.ts";

/** Workspaces then need no Gateway. */
export const CHURN_CONFIG = {
  leaderElection: true,
  workspace: { provider: "nodePort", sweepInterval: "5s" },
};

const MIRROR = "kubemirror.raczylo.com";
const WARM = 2;
const PATIENCE = { timeoutMs: 150_000, everyMs: 250 };

interface Replica {
  readonly listen: { readonly api: string; readonly gateway: string };
}

function check(holds: boolean, what: string): true {
  if (!holds) throw new Error(what);
  return true;
}

/** `replicas` gives the davits that are up at the moment. */
export async function prepareChurn(replicas: () => readonly Replica[], key: string) {
  const [namespace, target] = await Promise.all([newNamespace("churn"), newNamespace("copies")]);
  const put = (kind: Resource<never> | Resource, name: string, body: object, more = {}) =>
    kube.apply(kind as Resource, { metadata: { namespace, name, ...more }, ...body });
  const doubles: string[] = [];
  const claimedPods = new Set<string>();
  let round = 0;

  await createPool(namespace, "web", {
    warm: WARM,
    maxReplicas: 8,
    idleTimeout: "10s",
    startupTimeout: "5s",
    ...WEB_POOL,
  });
  await put(ValkeyFailovers, "cache", { spec: { image: VALKEY, replicas: 1 } });
  const accessEndpoints = [{ name: "web", protocol: "HTTP", port: 8080, serviceName: "app" }];
  await kube.apply(WorkspaceClasses, {
    metadata: { name: namespace },
    spec: { workloads: registryOf({ app: { ...httpd(), replicas: 0 } }), accessEndpoints },
  } as never);
  const valkey = new Handle(ValkeyFailovers, namespace, "cache");
  await valkey.until();

  async function useSandbox(turn: number): Promise<void> {
    const all = replicas();
    const { listen } = all[turn % all.length] as Replica;
    const client = restClient(listen.api, key);
    const { status, body } = await client.call(
      "POST",
      "/v1/sandboxes",
      { namespace, poolName: "web" },
      { signal: AbortSignal.timeout(10_000) },
    );
    if (status !== 201) return;
    if (claimedPods.has(body.podName)) doubles.push(body.podName);
    claimedPods.add(body.podName);
    const page = await visit(listen.gateway, body.sandboxId, { "agentbox-api-key": key });
    if (page.status === 200 && page.text !== body.podName) doubles.push(page.text);
    await client.release(body.sandboxId);
  }

  async function changeObjects(): Promise<void> {
    const value = String(++round);
    const mirrored = {
      labels: { [`${MIRROR}/enabled`]: "true" },
      annotations: { [`${MIRROR}/sync`]: "true", [`${MIRROR}/target-namespaces`]: target },
    };
    const stale = async (kind: Resource, prefix: string) =>
      (await kube.list(kind, { namespace })).filter(
        ({ metadata }) => metadata.name.startsWith(prefix) && metadata.name !== `${prefix}${value}`,
      );
    await put(ConfigMaps, `source-${value}`, { data: { value } }, mirrored);
    await put(Stacks, "app", {
      spec: {
        workloads: registryOf({ [`web-${round % 2}`]: { ...httpd(literal(value)), replicas: 0 } }),
      },
    });
    await put(WorkspaceDeployments, `${namespace}-${value}`, {
      spec: { workspaceClassRef: namespace },
    });
    await valkey.patch({ config: { "slowlog-max-len": String(100 + round) } });
    for (const source of await stale(ConfigMaps, "source-")) await kube.delete(ConfigMaps, source);
    for (const workspace of await stale(WorkspaceDeployments, `${namespace}-`))
      await kube.delete(WorkspaceDeployments, workspace);
  }

  async function converge(): Promise<void> {
    await eventually(() => changeObjects().then(() => true), PATIENCE);
    const named = async (kind: Resource, prefix: string, inNamespace?: string) =>
      (await kube.list(kind, { namespace: inNamespace }))
        .filter(
          ({ metadata }) =>
            metadata.name.startsWith(prefix) &&
            !(kind === Namespaces && metadata.deletionTimestamp),
        )
        .map(({ metadata }) => metadata.name)
        .join();
    const only = (kind: Resource, prefix: string, last: unknown, inNamespace?: string) =>
      eventually(async () => {
        const found = await named(kind, prefix, inNamespace);
        return check(found === `${prefix}${last}`, `${kind.plural}: ${found}`);
      }, PATIENCE);
    await only(ConfigMaps, "source-", round, target);
    await only(WorkspaceDeployments, `${namespace}-`, round, namespace);
    await only(Namespaces, `ws-${namespace}-`, round);
    await untilHealth(Stacks, { namespace, name: "app" });
    await only(Deployments, "web-", round % 2, namespace);
    await valkey.until();
    await eventually(
      async () => (await podsOf(namespace, "web", "davit.dev/sandbox-id")).length === 0,
      PATIENCE,
    );
    await untilWarm(namespace, "web", WARM);
    check(doubles.length === 0, `Pods were handed out twice: ${doubles}`);
  }

  /** Runs `during` under churn, for `limitMs` at most. A step that a fault breaks is just dropped. */
  async function under(
    during: () => Promise<unknown>,
    limitMs = 240_000,
  ): Promise<{ claims: number; writes: number }> {
    const until = AbortSignal.timeout(limitMs);
    let isOver = false;
    const repeat = async (pauseMs: number, step: (turn: number) => Promise<unknown>) => {
      for (let turn = 0; !isOver && !until.aborted; turn++)
        await Promise.all([step(turn).catch(() => undefined), Bun.sleep(pauseMs)]);
    };
    const claimsBefore = claimedPods.size;
    using writer = await valkey.startWriter(50);
    const loops = Promise.all([
      repeat(2000, useSandbox),
      repeat(2000, (turn) => useSandbox(turn + 1)),
      repeat(3000, changeObjects),
    ]);
    try {
      await during();
    } finally {
      isOver = true;
      await loops;
    }
    const acknowledged = await writer.stop();
    await converge();
    const missing = await valkey.missing(acknowledged);
    check(missing.length === 0, `acknowledged keys are missing: ${missing.slice(0, 5)}`);
    return { claims: claimedPods.size - claimsBefore, writes: acknowledged.length };
  }

  /** Resolves once more changes and claims have gone in. */
  async function progress(): Promise<void> {
    const [rounds, claims] = [round, claimedPods.size];
    await eventually(() => round > rounds && claimedPods.size > claims, PATIENCE);
  }

  return { namespace, under, progress };
}
