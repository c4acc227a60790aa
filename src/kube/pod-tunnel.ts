// Joins a local connection to a Pod's port, over the API server's WebSocket protocol.
import type { Socket } from "node:net";
import { Pods } from "./builtin.ts";
import type { KubeClient } from "./client.ts";
import { pathOf, type Ref } from "./resource.ts";
import { openWebSocket } from "./websocket.ts";

const CHANNEL = { data: 0, error: 1 } as const;
const MAX_UNSENT = 1024 * 1024;
const DRAIN_POLL_MS = 5;
/** The protocol has no half-close, so a client that has finished sending gets this long of silence. */
const LINGER_MS = 5000;

/** Resolves when the connection ends, and rejects if the Pod could not be reached. */
export async function tunnelToPod(
  kube: KubeClient,
  pod: Ref,
  port: number,
  local: Socket,
): Promise<void> {
  const remote = await openWebSocket(kube.transport, {
    path: pathOf(Pods, pod, "portforward"),
    query: { ports: port },
    protocol: "v4.channel.k8s.io",
  });
  const ended = Promise.withResolvers<void>();
  const greeted = new Set<number | undefined>();

  async function send(): Promise<void> {
    for await (const chunk of local.iterator({ destroyOnReturn: false })) {
      remote.send(Buffer.concat([Uint8Array.of(CHANNEL.data), chunk]));
      while (remote.bufferedAmount > MAX_UNSENT && remote.readyState === WebSocket.OPEN)
        await Bun.sleep(DRAIN_POLL_MS);
    }
    local.setTimeout(LINGER_MS, () => remote.close());
  }

  remote.onopen = () => void send().catch(() => remote.terminate());
  remote.onmessage = ({ data }: MessageEvent<Buffer>) => {
    // Each channel starts with the port's number.
    const payload = data.subarray(greeted.has(data[0]) ? 1 : 3);
    greeted.add(data[0]);
    if (payload.length === 0) return;
    if (data[0] === CHANNEL.error) ended.reject(new Error(payload.toString()));
    else if (!local.write(payload)) remote.pause();
  };
  remote.onclose = ({ reason }) => {
    if (greeted.size === 0 && !local.destroyed)
      ended.reject(new Error(`cannot forward to the Pod ${pod.name}: ${reason}`));
    local.end(() => local.destroy());
    ended.resolve();
  };
  local.on("drain", () => remote.resume());
  local.on("close", () => remote.terminate());
  if (local.destroyed) remote.terminate();
  return ended.promise;
}
