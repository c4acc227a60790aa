import { readFileSync } from "node:fs";
import { join } from "node:path";
import { kube, STATE } from "../support/cluster.ts";

export const CA_FILE = join(STATE, "tls.crt");
export const CA = readFileSync(CA_FILE, "utf8");

/** HTTPS at the API server's own address and with its certificate, which nodes and Pods reach. */
export function serveToCluster(fetch: (request: Request) => Promise<Response>) {
  const hostname = new URL(kube.transport.server).hostname.replace(/[[\]]/g, "");
  const tls = { cert: CA, key: readFileSync(join(STATE, "tls.key"), "utf8") };
  return Bun.serve({ hostname, port: 0, tls, fetch });
}
