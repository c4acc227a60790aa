// One nginx behind every sandbox's address, and requests that go to each sandbox in turn.

import type { Socket } from "node:net";
import type { SandboxPod } from "../../src/router/protocol.ts";
import { exchange, requestText } from "./http-load.ts";
import { BODY, nginx } from "./nginx.ts";
import { freePort, ON_LOAD_CORE, type Servers } from "./servers.ts";
import { routingHeaders } from "./workload.ts";

export async function startOrigin(servers: Servers, pods: readonly SandboxPod[]) {
  const port = freePort();
  const addresses = pods.map(({ ip }) => `${ip}:${port}`);
  const [first = ""] = addresses;
  await servers.http([...ON_LOAD_CORE, ...nginx(servers, ...addresses)], `http://${first}/`, {});
  return {
    port,
    /** For a peer with one static route. */
    address: first,
    get(path = "/", bytes = BODY.length) {
      const requests = pods.map(({ id }) => requestText(path, routingHeaders(id, port)));
      return (socket: Socket, i: number) =>
        exchange(socket, requests[i % requests.length] ?? "", bytes, 200);
    },
  };
}
