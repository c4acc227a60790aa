import { KubeClient } from "../../kube/client.ts";
import type { Login } from "../../kube/kubeconfig.ts";
import { Transport } from "../../kube/transport.ts";
import { apiRequests, dryRuns } from "../metrics.ts";

/** A client whose requests show in /metrics. */
export function connect(login: Login): KubeClient {
  const transport = new Transport(login, ({ method = "GET", query }, code, host) => {
    apiRequests.inc({ code, method, host });
    if (query?.dryRun) dryRuns.inc();
  });
  return new KubeClient(transport);
}
