// A proxy on loopback in front of the real API server, through which a test can cause faults.
import { writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { clientOf, STATE } from "./cluster.ts";

export interface SeenRequest {
  method: string;
  /** With its query. */
  url: string;
  isWatch: boolean;
}

/** `lose-reply` lets the request run, then cuts the connection. `expire` answers 410. */
export type Fault = "throttle" | "drop" | "lose-reply" | "hang" | "expire" | undefined;

export async function startApiProxy(cluster = "main") {
  const { transport } = clientOf(cluster);
  const { tls } = await transport.credentials();
  const watches = new Set<{ response: ServerResponse; silent: boolean }>();

  async function relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = "GET", url = "/" } = request;
    const seen = { method, url, isWatch: url.includes("watch=true") };
    proxy.requests.push(seen);
    const fault = proxy.fault(seen);
    if (fault === "hang") return;
    if (fault === "drop") return void response.destroy();
    if (fault === "throttle")
      return void response.writeHead(429, { "retry-after": "1" }).end("slow down");
    if (fault === "expire")
      return void response.writeHead(410).end('{"reason":"Expired","message":"too old"}');
    const body = Buffer.concat(await Array.fromAsync(request));
    const hungUp = new AbortController();
    const watch = { response, silent: false };
    if (seen.isWatch) watches.add(watch);
    response.on("close", () => {
      watches.delete(watch);
      hungUp.abort();
    });
    const { accept = "*/*", "content-type": type = "application/json" } = request.headers;
    const reply = await fetch(`${transport.server}${url}`, {
      method,
      headers: { accept, "content-type": type },
      body: body.length > 0 ? body : undefined,
      signal: hungUp.signal,
      timeout: false,
      tls,
    });
    if (fault === "lose-reply") return void response.destroy();
    response
      .writeHead(reply.status, { "content-type": reply.headers.get("content-type") ?? "" })
      .flushHeaders();
    await forward(reply, watch, seen.isWatch);
  }

  async function forward(
    reply: Response,
    watch: { response: ServerResponse; silent: boolean },
    isWatch: boolean,
  ) {
    let sent: Promise<unknown> = Promise.resolve();
    for await (const chunk of reply.body ?? []) {
      const due = isWatch && proxy.watchDelayMs > 0 ? Bun.sleep(proxy.watchDelayMs) : undefined;
      sent = Promise.all([sent, due]).then(() => watch.silent || watch.response.write(chunk));
    }
    await sent;
    if (!watch.silent) watch.response.end();
  }

  const server = createServer(
    (request, response) => void relay(request, response).catch(() => response.destroy()),
  );
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address() as AddressInfo;
  const kubeconfig = join(STATE, `proxy-${port}.kubeconfig`);
  writeFileSync(
    kubeconfig,
    JSON.stringify({
      "current-context": "proxy",
      contexts: [{ name: "proxy", context: { cluster: "proxy" } }],
      clusters: [{ name: "proxy", cluster: { server: `http://127.0.0.1:${port}` } }],
    }),
  );

  const proxy = {
    /** Pass it as `--kubeconfig`. */
    kubeconfig,
    requests: [] as SeenRequest[],
    /** Replace it to pick a fault for each request. */
    fault: (_request: SeenRequest): Fault => undefined,
    watchDelayMs: 0,
    get openWatches(): number {
      return watches.size;
    },
    /** The watches that are open now stay open, and say nothing more. */
    silenceWatches(): void {
      for (const watch of watches) watch.silent = true;
    },
    cutWatches(): void {
      for (const { response } of watches) response.destroy();
    },
    [Symbol.dispose](): void {
      server.closeAllConnections();
      server.close();
    },
  };
  return proxy;
}
