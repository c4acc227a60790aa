// Brings a stack's ports to this machine's loopback.
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import type { KubeClient } from "../../kube/client.ts";
import { isPodReady } from "../../kube/pod-status.ts";
import { tunnelToPod } from "../../kube/pod-tunnel.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import type { Stack } from "../../stack/kind.ts";
import { nameOf } from "../../workloads/names.ts";
import { workloadOf } from "../../workloads/observed.ts";
import { print, printError, table } from "../output.ts";
import { podsOf, workloadIn } from "./pods.ts";

const LOOPBACK = "127.0.0.1";

interface Forward {
  readonly id: string;
  readonly port: number;
  readonly local: number;
  /** The user named the local port, so no other will do. */
  readonly isExact?: boolean;
}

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

/** Runs until the process is ended. Each connection finds a Pod anew, so a rollout breaks nothing. */
export async function forward(
  kube: KubeClient,
  stack: Stack,
  asked: readonly string[],
): Promise<void> {
  const rows: string[][] = [];
  const servers: Server[] = [];
  for (const wanted of forwardsOf(stack, asked)) {
    const { id, port, local } = wanted;
    const server = createServer({ allowHalfOpen: true }, (socket) => {
      socket.on("error", () => socket.destroy());
      podsOf(kube, stack)
        .then((pods) => {
          const own = pods.filter(
            (it) =>
              workloadOf(it) === nameOf(id) &&
              it.status?.phase === "Running" &&
              !it.metadata.deletionTimestamp,
          );
          const pod = own.find(isPodReady) ?? own[0];
          if (!pod) throw new Error("no Pod of it runs");
          return tunnelToPod(kube, pod.metadata, port, socket);
        })
        .catch((error) => {
          printError(`davit: ${id}:${port}: ${messageOf(error)}`);
          socket.destroy();
        });
    });
    const opened = await listen(server, wanted);
    servers.push(server);
    rows.push([
      `${id}:${port}`,
      `${LOOPBACK}:${opened}`,
      local && opened !== local ? `(${local} is not free)` : "",
    ]);
  }
  await print(`${table([["WORKLOAD", "HERE"], ...rows])}\n\nPress Ctrl-C to stop.`);
  await Promise.all(servers.map((server) => once(server, "close")));
}

async function listen(server: Server, wanted: Forward): Promise<number> {
  try {
    await once(server.listen(wanted.local, LOOPBACK), "listening");
  } catch (error) {
    if (wanted.isExact)
      throw new UserError(`cannot listen on ${LOOPBACK}:${wanted.local}: ${messageOf(error)}`);
    return listen(server, { ...wanted, local: 0, isExact: true });
  }
  return (server.address() as AddressInfo).port;
}
