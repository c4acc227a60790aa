import type { Address } from "../lib/address.ts";
import { listenOn } from "../lib/address.ts";
import type { Clock } from "../lib/clock.ts";
import type { App } from "./app.ts";
import { RequestError } from "./errors.ts";

const BODY_TIMEOUT_SECONDS = 30;
const DRAIN_MS = 10_000;
const LET_GO_MS = 3000;

export interface ListenerOptions<Socket> extends Address {
  /** Its key under `listen` in the config file. */
  readonly name: string;
  readonly tls?: Bun.TLSOptions | undefined;
  readonly websocket: Bun.WebSocketHandler<Socket>;
}

export interface HttpListener {
  /** Lets open requests finish for a while, ends the rest, and then waits briefly for `cleanUp`. */
  drain(cleanUp: () => Promise<void>): Promise<void>;
}

export function listen<Socket>(
  app: App,
  clock: Clock,
  options: ListenerOptions<Socket>,
): HttpListener {
  const { name, host, port, tls, websocket } = options;
  const closing = new AbortController();
  const server = listenOn(name, options, () =>
    Bun.serve({
      hostname: host,
      port,
      tls,
      websocket,
      reusePort: false,
      idleTimeout: BODY_TIMEOUT_SECONDS,
      // The app's own limit answers, in the caller's error format.
      maxRequestBodySize: Number.MAX_SAFE_INTEGER,
      fetch: (request, server) => app.fetch(request, { server, request, closing: closing.signal }),
    }),
  );
  return {
    async drain(cleanUp) {
      await clock.waitUpTo(DRAIN_MS, server.stop());
      closing.abort(new RequestError(503, "UNAVAILABLE", "This replica is stopping. Try again."));
      await clock.waitUpTo(LET_GO_MS, Promise.all([cleanUp(), server.stop()]));
    },
  };
}
