// Finds the API server and keeps the credentials for it fresh.

import { existsSync, readFileSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { delimiter, join } from "node:path";
import { formatHost } from "../lib/address.ts";
import { systemClock } from "../lib/clock.ts";
import { type Login, parseKubeconfig, selectLogin } from "./kubeconfig.ts";

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const REREAD_MS = 60_000;
const PLUGIN_TIMEOUT_MS = 60_000;

export interface Credentials {
  readonly authorization: string | undefined;
  readonly tls: Bun.TLSOptions;
}

export interface LoginOptions {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

/** Looks where kubectl does: the flag, KUBECONFIG, ~/.kube/config, then the Pod's account. */
export function findLogin({ kubeconfig, context }: LoginOptions): Login {
  if (kubeconfig && !existsSync(kubeconfig)) {
    throw new Error(`the kubeconfig ${kubeconfig} does not exist`);
  }
  // Not `homedir`, which throws for a user with no passwd entry, such as a systemd service's.
  const candidates = process.env.KUBECONFIG || join(process.env.HOME || "/", ".kube", "config");
  const files = kubeconfig ? [kubeconfig] : candidates.split(delimiter).filter(existsSync);
  if (files.length === 0) return serviceAccountLogin(candidates);
  try {
    const configs = files.map((file) => parseKubeconfig(readFileSync(file), file));
    return selectLogin(configs, context);
  } catch (cause) {
    throw new Error(`cannot use ${files.join(", ")}: ${(cause as Error).message}`, { cause });
  }
}

function serviceAccountLogin(lookedIn: string): Login {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  if (!host || !existsSync(`${SERVICE_ACCOUNT}/token`)) {
    throw new Error(`no cluster to talk to: ${lookedIn} does not exist; pass --kubeconfig FILE`);
  }
  return {
    cluster: {
      server: `https://${formatHost(host)}:${port}`,
      "certificate-authority": `${SERVICE_ACCOUNT}/ca.crt`,
    },
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
    namespace: readFileSync(`${SERVICE_ACCOUNT}/namespace`, "utf8").trim(),
  };
}

/** Reads a login's files again every minute and after a 401, since they rotate on disk. */
export class CredentialCache {
  readonly #login: Login;
  #current: Promise<Credentials> | undefined;
  #readAt = 0;
  #plugin: ((options: RequestOptions) => Promise<void>) | undefined;

  constructor(login: Login) {
    if (login.cluster["insecure-skip-tls-verify"]) {
      throw new Error(
        "the kubeconfig sets insecure-skip-tls-verify; give it the cluster's certificate-authority",
      );
    }
    this.#login = login;
  }

  get(): Promise<Credentials> {
    if (!this.#current || performance.now() - this.#readAt > REREAD_MS) {
      this.#readAt = performance.now();
      this.#current = this.#read().catch((cause: unknown) => {
        this.#current = undefined;
        throw cause;
      });
    }
    return this.#current;
  }

  forget(): void {
    this.#current = undefined;
    this.#plugin = undefined;
  }

  async #read(): Promise<Credentials> {
    const { cluster, user } = this.#login;
    const issued = user.exec || user["auth-provider"] ? await this.#runPlugin() : {};
    const token = user.tokenFile ? readFileSync(user.tokenFile, "utf8").trim() : user.token;
    return {
      authorization: issued.authorization ?? (token ? `Bearer ${token}` : undefined),
      tls: {
        rejectUnauthorized: true,
        serverName: cluster["tls-server-name"],
        ca: pem(cluster["certificate-authority-data"], cluster["certificate-authority"]),
        cert: issued.cert ?? pem(user["client-certificate-data"], user["client-certificate"]),
        key: issued.key ?? pem(user["client-key-data"], user["client-key"]),
      },
    };
  }

  async #runPlugin(): Promise<{ authorization?: string; cert?: string; key?: string }> {
    this.#plugin ??= await loadPlugin(this.#login);
    const headers: Record<string, string> = {};
    const options: RequestOptions = { headers };
    await systemClock.within(PLUGIN_TIMEOUT_MS, this.#plugin(options), () => {
      throw new Error("the credential plugin hangs");
    });
    const { cert, key } = options;
    return { authorization: headers.Authorization, cert: cert?.toString(), key: key?.toString() };
  }
}

/** The library runs exec and auth-provider plugins, and keeps their result until it expires. */
async function loadPlugin({ cluster, user }: Login) {
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const { exec } = user;
  const info = {
    apiVersion: exec?.apiVersion,
    kind: "ExecCredential",
    spec: { interactive: false },
  };
  const env = [
    ...(Array.isArray(exec?.env) ? exec.env : []),
    { name: "KUBERNETES_EXEC_INFO", value: JSON.stringify(info) },
  ];
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: "cluster", server: cluster.server, skipTLSVerify: false },
    { name: "user", exec: exec && { ...exec, env }, authProvider: user["auth-provider"] },
  );
  return (options: RequestOptions) => config.applyToHTTPSOptions(options);
}

function pem(base64: string | undefined, file: string | undefined): string | undefined {
  if (base64) return Buffer.from(base64, "base64").toString();
  return file ? readFileSync(file, "utf8") : undefined;
}
