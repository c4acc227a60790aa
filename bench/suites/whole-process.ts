// One davit with all five parts on: its memory, and what reconciling costs its router.

import { $ } from "bun";
import { ConfigMaps, Namespaces } from "../../src/kube/builtin.ts";
import { KUBEMIRROR } from "../../src/kube/copies.ts";
import { inParallel } from "../../src/lib/parallel.ts";
import { PATHS } from "../../src/router/extproc/services.ts";
import { ValkeyClusters } from "../../src/valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../src/valkey/failover/kind.ts";
import {
  apply,
  installCrds,
  kube,
  kubectl,
  newNamespace,
  untilHealth,
} from "../../test/support/cluster.ts";
import { DAVIT } from "../../test/support/command.ts";
import { eventually } from "../../test/support/eventually.ts";
import {
  createPool,
  type SandboxDavit,
  startSandboxDavit,
  WEB_POOL,
} from "../../test/support/sandbox.ts";
import { grpcFrame } from "../router/frames.ts";
import { latencies } from "../router/h2load.ts";
import { Servers } from "../router/servers.ts";
import { expectedReply, KEY, requestMessage } from "../router/workload.ts";
import { budget, compare, interleave, type Measure, type Row } from "../suite.ts";

const TARGETS = 50;
const SOURCES = 20;
const SANDBOXES = 30;
const SETTLE_MS = 10_000;
const image = "localhost/valkey:9";

const range = (length: number): number[] => [...Array(length).keys()];

async function memoryRow(davit: SandboxDavit, name: string, limit: number): Promise<Row> {
  await Bun.sleep(SETTLE_MS);
  const values: number[] = [];
  for (const _ of range(5)) values.push(await Bun.sleep(1000).then(davit.rssMb));
  return compare({
    name,
    unit: "MB",
    of: { label: "davit", values },
    to: budget(limit, values.length),
    target: { atMost: 1 },
    gate: { atMost: 1 },
  });
}

/** Gives every mirror new content, and waits until davit has written them all. */
async function rewriteMirrors(leader: SandboxDavit, namespace: string): Promise<void> {
  const writes = () => leader.metricOrZero("davit_mirror_writes_total");
  const goal = (await writes()) + SOURCES * TARGETS;
  const labels = { [`${KUBEMIRROR}enabled`]: "true" };
  const annotations = {
    [`${KUBEMIRROR}sync`]: "true",
    [`${KUBEMIRROR}target-namespaces`]: `${namespace}-*`,
  };
  for (const i of range(SOURCES)) {
    await kube.apply(ConfigMaps, {
      metadata: { namespace, name: `source-${i}`, labels, annotations },
      data: { value: crypto.randomUUID() },
    });
  }
  await eventually(async () => (await writes()) >= goal, { everyMs: 500, timeoutMs: 180_000 });
}

/** The follower routes as the leader does, while the same load comes from another process. */
async function latencyRow(
  leader: SandboxDavit,
  follower: SandboxDavit,
  namespace: string,
): Promise<Row> {
  await using servers = new Servers();
  const { sandboxId: id, podName: name } = await leader.claim(namespace, "web");
  const ip = await kubectl(["get", "pod", "-n", namespace, name, "-o", "jsonpath={.status.podIP}"]);
  const options = [
    "-c",
    "1",
    "-m",
    "1",
    "--rps",
    "1000",
    "--data",
    servers.file("bin", grpcFrame(requestMessage(id))),
  ];
  const headers = { "content-type": "application/grpc", te: "trailers" };
  const replyBytes = grpcFrame(expectedReply({ id, ip })).length;
  const p99Of =
    ({ listen }: SandboxDavit) =>
    async () =>
      (
        await latencies(
          {
            url: `http://${listen.extProc}${PATHS[0]}`,
            requests: 2000,
            headers,
            options,
            replyBytes,
          },
          servers.file("log", ""),
        )
      ).p99;
  const contenders = { leader: p99Of(leader), follower: p99Of(follower) };
  await interleave(1, contenders);

  let isOver = false;
  const repeat = async (work: (turn: number) => Promise<unknown>): Promise<void> => {
    for (let turn = 0; !isOver && turn < 100; turn++) await work(turn);
  };
  const reshard = async (turn: number): Promise<void> => {
    const { metadata } = await kube.patch(
      ValkeyClusters,
      { namespace, name: "sharded" },
      { spec: { shards: turn % 2 ? 2 : 3 } },
    );
    await untilHealth(ValkeyClusters, metadata);
  };
  const load = Promise.all([repeat(() => rewriteMirrors(leader, namespace)), repeat(reshard)]);
  const p99 = await interleave(9, contenders).finally(() => {
    isOver = true;
  });
  await load;
  return compare({
    name: "ExtProc p99 while mirrors and a reshard are reconciled",
    unit: "µs",
    of: { label: "in the same process", values: p99.leader },
    to: { label: "in another", values: p99.follower },
    target: { atMost: 1.5 },
  });
}

export const measure: Measure = async ({ gate }) => {
  await installCrds();
  // How the binary was written into the page cache moves RSS by up to 6 MB. Read from disk, it is steady.
  if (gate) await $`sync ${DAVIT} && dd if=${DAVIT} iflag=nocache count=0 status=none`;
  await using files = new Servers();
  const config = {
    controllers: undefined,
    leaderElection: true,
    sandbox: { adminKeyFile: files.file("key", KEY) },
  };
  await using leader = await startSandboxDavit({ config }, KEY);
  await eventually(async () => (await leader.metric("leader_election_master_status")) === 1);
  const idle = await memoryRow(leader, "RSS with all five parts on, idle", 80);
  if (gate) return [idle];

  const namespace = await newNamespace("whole");
  await inParallel(range(TARGETS), 8, (i) =>
    kube.create(Namespaces, { metadata: { name: `${namespace}-${i}` } }),
  );
  await createPool(namespace, "web", { warm: 0, ...WEB_POOL });
  const valkeys = [
    { kind: ValkeyClusters, name: "sharded", spec: { image, shards: 2, replicasPerShard: 0 } },
    ...["a", "b"].map((name) => ({ kind: ValkeyFailovers, name, spec: { image, replicas: 1 } })),
  ];
  await apply(
    namespace,
    ...valkeys.map(({ kind: { kind }, name, spec }) => ({
      apiVersion: "davit.dev/v1alpha1",
      kind,
      metadata: { name },
      spec,
    })),
  );
  await Promise.all(range(SANDBOXES).map(() => leader.claim(namespace, "web")));
  await kubectl([
    "wait",
    "-n",
    namespace,
    "--all",
    "--for=condition=Ready",
    "vkc,vkf",
    "--timeout=200s",
  ]);
  await rewriteMirrors(leader, namespace);
  const busy = await memoryRow(leader, "RSS with 1,000 mirrors, 30 sandboxes and 3 Valkeys", 150);

  await using follower = await startSandboxDavit({ config }, KEY);
  const latency = await latencyRow(leader, follower, namespace);
  await kubectl(["delete", "-n", namespace, "configmaps,vkc,vkf,pods,sbp", "--all"]);
  await eventually(async () => (await leader.metric("davit_mirror_mirrors")) === 0);
  return [idle, busy, latency];
};
