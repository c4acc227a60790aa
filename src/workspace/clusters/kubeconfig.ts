// A tenant's kubeconfig. It may hold credentials, but may not make davit run, read or trust anything.

import { type Secret, secretValue } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isMirror } from "../../kube/copies.ts";
import { type Login, parseKubeconfig, selectLogin } from "../../kube/kubeconfig.ts";
import { messageOf } from "../../lib/errors.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { connect } from "../../runtime/process/connect.ts";

export const KUBECONFIG_SUFFIX = "-kubeconfig";
export const GATEWAY_CLUSTER_ANNOTATION = "davit.dev/gateway-cluster";
const MAX_BYTES = 256 * 1024;
const REQUEST_TIMEOUT_MS = 15_000;

export function loginFrom(secret: Secret): Login {
  try {
    if (isMirror(secret)) throw new Error("it is a mirrored copy");
    const text = secretValue(secret, "value");
    if (!text) throw new Error('it has no key "value"');
    if (text.length > MAX_BYTES) throw new Error("it is larger than 256 KiB");
    return inlineOnly(selectLogin([parseKubeconfig(text)]));
  } catch (error) {
    throw new Stall(
      "InvalidKubeconfig",
      `The Secret ${secret.metadata.name} cannot be used: ${messageOf(error)}. Store a kubeconfig with an https server and an inline token or certificate under its key "value".`,
    );
  }
}

function inlineOnly({ cluster, user, namespace }: Login): Login {
  const forbidden = {
    exec: user.exec,
    "auth-provider": user["auth-provider"],
    as: user.as,
    "as-uid": user["as-uid"],
    "as-groups": user["as-groups"]?.length,
    "as-user-extra": Object.keys(user["as-user-extra"] ?? {}).length,
    tokenFile: user.tokenFile,
    "client-certificate": user["client-certificate"],
    "client-key": user["client-key"],
    "certificate-authority": cluster["certificate-authority"],
    "proxy-url": cluster["proxy-url"],
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"],
  };
  const used = Object.entries(forbidden).flatMap(([field, value]) => (value ? field : []));
  if (used.length > 0) throw new Error(`it uses ${used.join(" and ")}, which is not allowed`);
  const url = URL.parse(cluster.server);
  if (url?.protocol !== "https:" || url.username || url.password || /[?#]/.test(cluster.server))
    throw new Error("its server is not a plain https URL");
  if (!user.token && !(user["client-certificate-data"] && user["client-key-data"]))
    throw new Error("it has no credentials");
  if (/[^!-~]/.test(user.token ?? ""))
    throw new Error("its token has a space or a control character");
  return {
    namespace,
    cluster: {
      server: cluster.server,
      "certificate-authority-data": cluster["certificate-authority-data"],
      "tls-server-name": cluster["tls-server-name"],
    },
    user: {
      token: user.token,
      "client-certificate-data": user["client-certificate-data"],
      "client-key-data": user["client-key-data"],
    },
  };
}

/** It stops when `management` does, and so with the term as leader. Close its transport when done. */
export function remoteClient(login: Login, management: KubeClient): KubeClient {
  return connect(login).within({ ...management.scope, timeoutMs: REQUEST_TIMEOUT_MS });
}
