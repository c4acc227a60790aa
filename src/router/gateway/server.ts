// The built-in gateway: an HTTP/1.1 proxy into sandboxes, or into workspaces.

import type { Rejection } from "../decision/rejection.ts";
import { type Draining, listenOptions, waitUntil } from "../listening.ts";
import type { ListenAddress } from "../protocol.ts";
import { releaseRead } from "../release-read.ts";
import { socketFaults } from "../socket-faults.ts";
import { Client } from "./client.ts";
import type { Destination, Dispatcher } from "./dispatcher.ts";
import type { GatewayContext } from "./exchange.ts";
import { Pool } from "./pool.ts";

export const MAX_CONNECTIONS = 32_768;
const SWEEP_INTERVAL_MS = 1000;

export interface Gateway<To> extends Draining {
  readonly port: number;
  markOpenStreams(): void;
  closePod(uid: string): void;
  /** Ends the requests under way that are now refused. */
  review(refusalFor: (to: To) => Rejection | undefined): void;
}

export function serveGateway<To extends Destination>(
  endpoint: ListenAddress,
  shared: boolean,
  dispatcher: Dispatcher<To>,
): Gateway<To> {
  const pool = new Pool();
  const scheme = endpoint.tls ? "https" : "http";
  const gateway: GatewayContext = { dispatcher, pool, scheme, isDraining: false };
  const clients = new Set<Client>();

  const listener = Bun.listen<Client | undefined>({
    ...listenOptions(endpoint, shared, "http/1.1"),
    socket: {
      open(socket) {
        if (clients.size >= MAX_CONNECTIONS) return socket.terminate();
        socket.setNoDelay(true);
        // A quiet stream has no time limit, so only this notices a client that has vanished.
        socket.setKeepAlive(true, 60_000);
        socket.data = new Client(socket, gateway);
        clients.add(socket.data);
      },
      data(socket, bytes) {
        socket.data?.onData(bytes);
        releaseRead(bytes);
      },
      drain: (socket) => socket.data?.onWritable(),
      error(socket, error) {
        socketFaults.note("gateway", error);
        socket.terminate();
      },
      close({ data: client }) {
        if (client && clients.delete(client)) client.onClosed();
      },
    },
  });

  function sweep(): void {
    const now = Date.now();
    pool.sweep(now);
    for (const client of clients) client.sweep(now);
  }
  setInterval(sweep, SWEEP_INTERVAL_MS);

  return {
    port: listener.port,
    closePod: (uid) => pool.closePod(uid),
    markOpenStreams: () => pool.markOpenStreams(Date.now()),
    review(refusalFor) {
      for (const client of clients) client.review((to) => refusalFor(to as To));
    },
    async drain(deadline) {
      gateway.isDraining = true;
      listener.stop();
      await waitUntil(() => {
        sweep();
        return clients.size === 0;
      }, deadline);
    },
  };
}
