// /healthz, /readyz and /metrics.

import { register } from "prom-client";
import { listenOn, parseAddress } from "../../lib/address.ts";

/** `problems` lists why this replica should get no traffic. */
export function serveAdmin(address: string, problems: () => string[]): Bun.Server<undefined> {
  const { host, port } = parseAddress(address);
  return listenOn("admin", { host, port }, () =>
    Bun.serve({
      hostname: host,
      port,
      reusePort: false,
      maxRequestBodySize: 1024,
      routes: {
        "/healthz": () => new Response("ok\n"),
        "/readyz": () => {
          const found = problems();
          return new Response(`${found.join("\n") || "ok"}\n`, {
            status: found.length > 0 ? 503 : 200,
          });
        },
        "/metrics": async () =>
          new Response(await register.metrics(), {
            headers: { "content-type": register.contentType },
          }),
      },
      fetch: () =>
        new Response("davit serves /healthz, /readyz and /metrics here\n", { status: 404 }),
    }),
  );
}
