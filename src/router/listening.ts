// What the listeners of a router thread have in common.
import type { ListenAddress } from "./protocol.ts";

export interface Draining {
  /** Stops accepting, and resolves when the work in hand is done or at the deadline. */
  drain(deadline: number): Promise<void>;
}

/** `shared` lets the process's other router threads listen on the same port. */
export function listenOptions(
  endpoint: ListenAddress,
  shared: boolean,
  protocol: "h2" | "http/1.1",
) {
  // Bun takes ALPN in its wire form only.
  const ALPNProtocols = Buffer.from([protocol.length, ...Buffer.from(protocol)]);
  return {
    hostname: endpoint.host,
    port: endpoint.port,
    exclusive: !shared,
    reusePort: shared,
    ...(endpoint.tls && { tls: { ...endpoint.tls, ALPNProtocols } }),
  };
}

export async function waitUntil(isDone: () => boolean, deadline: number): Promise<void> {
  while (!isDone() && Date.now() < deadline) await Bun.sleep(10);
}
