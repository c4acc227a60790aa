// A WebSocket to the API server, which takes the same way and login as any other request.
import type { Query, Transport } from "./transport.ts";

/** As client-go: a balancer ends a stream that is silent for too long. */
const PING_MS = 5000;

export async function openWebSocket(
  transport: Transport,
  { path, query, protocol }: { path: string; query: Query; protocol: string },
  beforeConnecting?: () => void,
): Promise<WebSocket> {
  const { headers, tls, proxy } = await transport.credentials();
  beforeConnecting?.();
  const url = transport.urlOf(path, query).replace(/^http/, "ws");
  const socket = new WebSocket(url, { protocols: [protocol], headers, tls, proxy });
  socket.binaryType = "nodebuffer";
  const pings = setInterval(() => socket.readyState === WebSocket.OPEN && socket.ping(), PING_MS);
  pings.unref();
  socket.addEventListener("close", () => clearInterval(pings));
  return socket;
}
