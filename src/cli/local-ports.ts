// Ports on this machine's loopback that lead to Pods.
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import type { Pod } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import { isPodReady } from "../kube/pod-status.ts";
import { tunnelToPod } from "../kube/pod-tunnel.ts";
import { messageOf, UserError } from "../lib/errors.ts";
import { printError } from "./output.ts";

const LOOPBACK = "127.0.0.1";

export interface Forward {
  /** Names it in errors. */
  readonly id: string;
  readonly port: number;
  readonly local: number;
  /** The user named the local port, so no other will do. */
  readonly isExact?: boolean;
}

/** Each connection finds a Pod anew and has a tunnel of its own, so no rollout or reset ends the others. */
export async function openForward(
  kube: KubeClient,
  wanted: Forward,
  findPods: () => Promise<Pod[]>,
) {
  const { id, port } = wanted;
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    socket.on("error", () => socket.destroy());
    findPods()
      .then((pods) => {
        const running = pods.filter(
          (it) => it.status?.phase === "Running" && !it.metadata.deletionTimestamp,
        );
        const pod = running.find(isPodReady) ?? running[0];
        if (!pod) throw new Error("no Pod of it runs");
        return tunnelToPod(kube, pod.metadata, port, socket);
      })
      .catch((error) => {
        printError(`davit: ${id}:${port}: ${messageOf(error)}`);
        socket.destroy();
      });
  });
  const local = await listen(server, wanted);
  return { local, address: `${LOOPBACK}:${local}`, closed: once(server, "close") };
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
