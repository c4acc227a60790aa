// Prints what a stack's Pods write, each line after its workload's name.
import { type Pod, Pods } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { pathOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { messageOf } from "../../lib/errors.ts";
import { LineSplitter } from "../../lib/streams.ts";
import { isOwnedBy } from "../../runtime/ownership/marks.ts";
import type { Stack } from "../../stack/kind.ts";
import { nameOf } from "../../workloads/names.ts";
import { workloadOf } from "../../workloads/observed.ts";
import { print, printError } from "../output.ts";
import { podQuery, podsOf, workloadIn } from "./pods.ts";

const MAX_LINE = 65_536;

export interface LogOptions {
  readonly follow?: boolean;
  readonly tail?: number;
  readonly timestamps?: boolean;
}

export async function showLogs(
  kube: KubeClient,
  stack: Stack,
  ids: readonly string[],
  options: LogOptions,
): Promise<void> {
  const chosen =
    ids.length > 0 ? ids.map((id) => workloadIn(stack, id)) : Object.values(stack.spec.workloads);
  const names = chosen.map(({ id }) => nameOf(id));
  const hasMany = new Set(
    chosen.filter(({ replicas = 1 }) => replicas > 1).map(({ id }) => nameOf(id)),
  );
  const width = Math.max(0, ...names.map((name) => name.length + (hasMany.has(name) ? 6 : 0)));
  const shown = new Set<string>();

  /** Each run of a container is shown once. */
  async function show(pod: Pod, asked: LogOptions): Promise<void> {
    const name = workloadOf(pod);
    const status = pod.status?.containerStatuses?.find((it) => it.name === name);
    const run = status?.containerID;
    if (!run || !names.includes(name) || shown.has(run)) return;
    shown.add(run);
    const label = hasMany.has(name) ? `${name}-${pod.metadata.name.slice(-5)}` : name;
    await copyLog(kube, pod, `${label.padEnd(width)} | `, asked).catch((error) => {
      if (hasStatus(error, 404)) return;
      printError(`davit: the log of ${pod.metadata.name}: ${messageOf(error)}`);
      process.exitCode = 1;
    });
  }

  const present = (await podsOf(kube, stack)).sort((a, b) =>
    a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp),
  );
  if (!options.follow) {
    for (const pod of present) await show(pod, options);
    if (shown.size === 0) printError("No Pod has started yet.");
    return;
  }
  for (const pod of present) void show(pod, options);
  const pods = new Informer(Pods, podQuery(stack), { info() {}, warn() {}, error() {} });
  pods.subscribe(
    (pod) => pod && isOwnedBy(pod, stack) && void show(pod, { ...options, tail: undefined }),
    new AbortController().signal,
  );
  await pods.run(kube);
}

async function copyLog(
  kube: KubeClient,
  pod: Pod,
  prefix: string,
  { follow, tail, timestamps }: LogOptions,
): Promise<void> {
  const response = await kube.send({
    path: pathOf(Pods, pod.metadata, "log"),
    query: { container: workloadOf(pod), follow, tailLines: tail, timestamps },
    accept: "*/*",
    timeoutMs: false,
  });
  const splitter = new LineSplitter(MAX_LINE);
  const emit = async (chunk: Uint8Array) => {
    const lines = splitter
      .push(chunk)
      .map((line) => prefix + Bun.stripANSI(line).replace(/\r$/, ""));
    if (lines.length > 0) await print(lines.join("\n"));
  };
  for await (const chunk of response.body ?? []) await emit(chunk);
  await emit(Buffer.from("\n"));
}
