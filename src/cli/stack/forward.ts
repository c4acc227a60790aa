// Brings a stack's ports to this machine's loopback.
import type { KubeClient } from "../../kube/client.ts";
import { UserError } from "../../lib/errors.ts";
import type { Stack } from "../../stack/kind.ts";
import { nameOf } from "../../workloads/names.ts";
import { workloadOf } from "../../workloads/observed.ts";
import { type Forward, openForward } from "../local-ports.ts";
import { print, table } from "../output.ts";
import { podsOf, workloadIn } from "./pods.ts";

/** Each of `asked` is `workload`, `workload:port` or `local:workload:port`. None means every port. */
export function forwardsOf(stack: Stack, asked: readonly string[]): Forward[] {
  const declared = (id: string): Forward[] =>
    Object.values(workloadIn(stack, id).ports ?? {})
      .filter(({ protocol }) => protocol !== "udp")
      .map(({ port, localPort, publishedPort }) => ({
        id,
        port,
        local: localPort ?? publishedPort ?? port,
      }));
  const forwards = (asked.length > 0 ? asked : Object.keys(stack.spec.workloads)).flatMap(
    (written) => {
      const [, local, id, port] = /^(?:(\d+):)?(.+):(\d+)$/.exec(written) ?? [];
      if (id === undefined) return declared(written);
      if (Number(local ?? 0) > 65_535 || Number(port) > 65_535 || Number(port) < 1)
        throw new UserError(`${written}: a port is from 1 to 65535`);
      const known = declared(id).find((it) => it.port === Number(port));
      return {
        id,
        port: Number(port),
        local: Number(local ?? known?.local ?? port),
        isExact: local !== undefined,
      };
    },
  );
  if (forwards.length === 0)
    throw new UserError("there is no TCP port to forward; name one, as in db:5432");
  return forwards;
}

/** Runs until the process is ended. */
export async function forward(
  kube: KubeClient,
  stack: Stack,
  asked: readonly string[],
): Promise<void> {
  const rows: string[][] = [];
  const ends: Promise<unknown>[] = [];
  for (const wanted of forwardsOf(stack, asked)) {
    const { id, port, local } = wanted;
    const findPods = async () =>
      (await podsOf(kube, stack)).filter((it) => workloadOf(it) === nameOf(id));
    const opened = await openForward(kube, wanted, findPods);
    ends.push(opened.closed);
    rows.push([
      `${id}:${port}`,
      opened.address,
      local && opened.local !== local ? `(${local} is not free)` : "",
    ]);
  }
  await print(`${table([["WORKLOAD", "HERE"], ...rows])}\n\nPress Ctrl-C to stop.`);
  await Promise.all(ends);
}
