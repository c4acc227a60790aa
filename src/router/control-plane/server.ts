// Holds ControlPlaneService's port. grpc-js is large, so it is loaded by the first connection.
import { once } from "node:events";
import { createServer } from "node:net";
import type { ConnectionInjector } from "@grpc/grpc-js";
import { type Draining, waitUntil } from "../listening.ts";
import type { ListenAddress, Routers } from "../protocol.ts";

const MAX_CONNECTIONS = 256;
const SHUTDOWN_GRACE_MS = 500;

export async function serveControlPlane(
  endpoint: ListenAddress,
  shared: boolean,
  routers: Routers,
  accepts: (key: string) => boolean,
): Promise<Draining> {
  let service: Promise<ConnectionInjector> | undefined;
  const listener = createServer({ noDelay: true }, async (socket) => {
    socket.on("error", () => socket.destroy());
    service ??= import("./service.ts").then((it) => it.createService(endpoint, routers, accepts));
    const injector = await service;
    if (!socket.destroyed) injector.injectConnection(socket);
  });
  listener.maxConnections = MAX_CONNECTIONS;
  listener.listen({ host: endpoint.host, port: endpoint.port, reusePort: shared });
  await once(listener, "listening");

  return {
    async drain(deadline) {
      let isClosed = false;
      listener.close(() => {
        isClosed = true;
      });
      (await service)?.drain(SHUTDOWN_GRACE_MS);
      await waitUntil(() => isClosed, Math.min(deadline, Date.now() + SHUTDOWN_GRACE_MS));
    },
  };
}
