import { type Draining, listenOptions, waitUntil } from "../listening.ts";
import type { ListenAddress } from "../protocol.ts";
import { releaseRead } from "../release-read.ts";
import type { Router } from "../router.ts";
import { socketFaults } from "../socket-faults.ts";
import { GrpcConnection } from "./grpc-connection.ts";
import { GrpcServices, PATHS } from "./services.ts";

export const MAX_ENVOY_CONNECTIONS = 1024;
/** For streams that were on their way when the shutdown was announced. */
const SHUTDOWN_GRACE_MS = 200;

export function serveExtProc(endpoint: ListenAddress, shared: boolean, router: Router): Draining {
  const open = new Map<GrpcConnection, GrpcServices>();
  const listener = Bun.listen<GrpcConnection | undefined>({
    ...listenOptions(endpoint, shared, "h2"),
    socket: {
      open(socket) {
        if (open.size >= MAX_ENVOY_CONNECTIONS) return socket.terminate();
        socket.setNoDelay(true);
        socket.setKeepAlive(true, 60_000);
        socket.data = new GrpcConnection(socket, PATHS, (connection) => {
          const services = new GrpcServices(connection, router);
          open.set(connection, services);
          return services;
        });
      },
      data(socket, bytes) {
        socket.data?.receive(bytes);
        releaseRead(bytes);
      },
      drain: (socket) => socket.data?.onWritable(),
      error(socket, error) {
        socketFaults.note("extProc", error);
        socket.terminate();
      },
      close({ data: connection }) {
        if (!connection) return;
        connection.onClosed();
        open.delete(connection);
      },
    },
  });

  return {
    async drain(deadline) {
      listener.stop();
      for (const connection of open.keys()) connection.announceShutdown();
      await waitUntil(() => open.size === 0, Math.min(deadline, Date.now() + SHUTDOWN_GRACE_MS));
      await waitUntil(() => !open.values().some((services) => services.isWaiting), deadline);
      for (const connection of open.keys()) connection.shutdown();
      await waitUntil(() => open.size === 0, Math.min(deadline, Date.now() + SHUTDOWN_GRACE_MS));
    },
  };
}
