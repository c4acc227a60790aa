import { KubeClient } from "../../kube/client.ts";
import type { Login } from "../../kube/kubeconfig.ts";
import { Transport } from "../../kube/transport.ts";
import { apiRequests } from "../metrics.ts";

/** A client whose requests show in /metrics. */
export function connect(login: Login): KubeClient {
  const transport = new Transport(login, (method, code, host) =>
    apiRequests.inc({ code, method, host }),
  );
  return new KubeClient(transport);
}
