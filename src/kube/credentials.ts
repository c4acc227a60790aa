// Finds the API server and keeps the credentials for it fresh.

import { existsSync, readFileSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { delimiter, join } from "node:path";
import type { KubeConfig } from "@kubernetes/client-node";
import { formatHost } from "../lib/address.ts";
import { systemClock } from "../lib/clock.ts";
import { type Issued, runExecPlugin } from "./exec-plugin.ts";
import { impersonationHeaders } from "./impersonation.ts";
import { type Login, parseKubeconfig, selectLogin } from "./kubeconfig.ts";

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const REREAD_MS = 60_000;
const PROVIDER_TIMEOUT_MS = 60_000;

/** All that a connection to the API server needs, as options of `fetch` and of `WebSocket`. */
export interface Credentials {
  readonly headers: Record<string, string>;
  readonly tls: Bun.TLSOptions;
  readonly proxy: { url: string; respectNoProxy: boolean } | undefined;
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
  readonly #impersonation: Record<string, string>;
  /** Shared by all who ask meanwhile, so that a plugin prompts once. */
  #reading: Promise<Credentials> | undefined;
  #current: { credentials: Credentials; until: number } | undefined;
  #issued: Issued | undefined;

  constructor(login: Login) {
    if (login.cluster["insecure-skip-tls-verify"]) {
      throw new Error(
        "the kubeconfig sets insecure-skip-tls-verify; give it the cluster's certificate-authority",
      );
    }
    this.#login = login;
    this.#impersonation = impersonationHeaders(login.user);
  }

  async get(): Promise<Credentials> {
    const hasExpired = this.#issued !== undefined && this.#issued.expiresAt <= Date.now();
    if (hasExpired) this.#current = this.#issued = undefined;
    if (this.#current && performance.now() < this.#current.until) return this.#current.credentials;
    this.#reading ??= this.#read().finally(() => {
      this.#reading = undefined;
    });
    return this.#reading;
  }

  /** A late 401 for credentials that have been replaced since changes nothing. */
  forget(refused: Credentials): void {
    if (this.#current?.credentials === refused) this.#current = this.#issued = undefined;
  }

  async #read(): Promise<Credentials> {
    const { cluster, user } = this.#login;
    const ca = pem(cluster["certificate-authority-data"], cluster["certificate-authority"]);
    const issued = this.#issued ?? (await issue(this.#login, ca));
    this.#issued = issued;
    const token = user.tokenFile ? readFileSync(user.tokenFile, "utf8").trim() : user.token;
    const authorization = issued?.authorization ?? (token && `Bearer ${token}`);
    const tls = {
      rejectUnauthorized: true,
      // As Go does, trust the kubeconfig's CA even if it is not a root.
      allowPartialTrustChain: true,
      serverName: cluster["tls-server-name"],
      ca,
      cert: issued?.cert ?? pem(user["client-certificate-data"], user["client-certificate"]),
      key: issued?.key ?? pem(user["client-key-data"], user["client-key"]),
    };
    const url = cluster["proxy-url"];
    const credentials = {
      headers: { ...this.#impersonation, ...(authorization && { authorization }) },
      tls,
      proxy: url ? { url, respectNoProxy: false } : undefined,
    };
    this.#current = { credentials, until: performance.now() + REREAD_MS };
    return credentials;
  }
}

async function issue({ cluster, user }: Login, ca?: string): Promise<Issued | undefined> {
  if (user.exec) return runExecPlugin(user.exec, cluster, ca);
  return user["auth-provider"] && askAuthProvider({ cluster, user });
}

/** Each keeps its tokens, and renews them when they expire. */
const providers = new WeakMap<object, KubeConfig>();

/** The library knows the old providers, such as oidc. */
async function askAuthProvider({ cluster, user }: Omit<Login, "namespace">): Promise<Issued> {
  let config = providers.get(user);
  if (!config) {
    const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
    config = new KubeConfig();
    config.loadFromClusterAndUser(
      { name: "cluster", server: cluster.server, skipTLSVerify: false },
      { name: "user", authProvider: user["auth-provider"] },
    );
    providers.set(user, config);
  }
  const headers: Record<string, string> = {};
  const options: RequestOptions = { headers };
  await systemClock.within(PROVIDER_TIMEOUT_MS, config.applyToHTTPSOptions(options), () => {
    throw new Error("the kubeconfig's auth-provider hangs");
  });
  return {
    authorization: headers.Authorization,
    cert: options.cert?.toString(),
    key: options.key?.toString(),
    expiresAt: Date.now() + REREAD_MS,
  };
}

function pem(base64: string | undefined, file: string | undefined): string | undefined {
  if (base64) return Buffer.from(base64, "base64").toString();
  return file ? readFileSync(file, "utf8") : undefined;
}
