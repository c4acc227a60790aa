// How the sandbox commands reach davit's REST API.

import type { Command } from "commander";
import { ADMIN_SECRET, keyIn } from "../../http/keys/secrets.ts";
import { Secrets, Services } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Credentials } from "../../kube/credentials.ts";
import { pathOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import { LineSplitter } from "../../lib/streams.ts";
import type { Config } from "../../runtime/config/schema.ts";
import {
  type ClusterFlags,
  openCluster,
  withClusterOptions,
  withDavitNamespace,
} from "../cluster-options.ts";
import { formatBytes, ProgressLine } from "../progress-line.ts";

const LOCAL_API = "http://127.0.0.1:8080";

export interface ApiOptions extends ClusterFlags {
  readonly apiUrl?: string;
  readonly davitNamespace: string;
}

export function withApiOptions(
  command: Command,
  also?: Parameters<typeof withClusterOptions>[1],
): Command {
  return withDavitNamespace(withClusterOptions(command, also)).option(
    "--api-url <url>",
    `default: DAVIT_API_URL, E2B_API_URL, the installed Service, then ${LOCAL_API}`,
  );
}

export class ApiRefusal extends UserError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export class SandboxApi {
  constructor(
    readonly url: string,
    readonly headers: Record<string, string>,
    readonly connection: Omit<Credentials, "headers"> | undefined,
    /** Undefined leaves the choice to the key. */
    readonly namespace: string | undefined,
  ) {}

  /**
   * With a URL and a key in the environment, it needs no kubeconfig. `otherKey` is for a user who may
   * not read the admin key.
   */
  static async open(options: ApiOptions, otherKey = refuseWithNoKey): Promise<SandboxApi> {
    const { env } = process;
    const url = (options.apiUrl ?? env.DAVIT_API_URL ?? env.E2B_API_URL)?.replace(/\/+$/, "");
    const givenKey = env.DAVIT_API_KEY ?? env.E2B_API_KEY;
    if (url && givenKey)
      return new SandboxApi(url, { "agentbox-api-key": givenKey }, undefined, options.namespace);

    const { kube, namespace } = openCluster(options);
    const key =
      givenKey ??
      (await adminKey(kube, options.davitNamespace).catch(
        (error: unknown): Promise<string> =>
          hasStatus(error, 403) ? otherKey() : Promise.reject(error),
      ));
    const headers = { "agentbox-api-key": key };
    const scope = givenKey ? options.namespace : namespace;
    if (url) return new SandboxApi(url, headers, undefined, scope);
    const installed = await serviceProxy(kube, options.davitNamespace).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      const message = `you may not reach davit through the namespace ${options.davitNamespace}: ask for its API's address, and set DAVIT_API_URL`;
      throw new ApiRefusal(403, message);
    });
    const { url: found = LOCAL_API, login, connection } = installed ?? {};
    return new SandboxApi(found, { ...headers, ...login }, connection, scope);
  }

  /** As the administrator of this cluster's davit, whatever the environment names. */
  static async ofCluster(kube: KubeClient, { namespace, listen }: Config): Promise<SandboxApi> {
    const key = { "agentbox-api-key": await adminKey(kube, namespace) };
    const local = `http://${listen.api.replace(/^(0\.0\.0\.0|\[::\])?:/, "127.0.0.1:")}`;
    const { url = local, login, connection } = (await serviceProxy(kube, namespace)) ?? {};
    return new SandboxApi(url, { ...key, ...login }, connection, undefined);
  }

  send(method: string, path: string, body?: object, accept = "*/*"): Promise<Response> {
    return this.#fetch(method, `/v1${path}`, body, accept);
  }

  /** A GET of E2B's API. */
  async e2b<T>(path: string): Promise<T> {
    return (await (await this.#fetch("GET", path, undefined, "*/*")).json()) as T;
  }

  async #fetch(
    method: string,
    path: string,
    body: object | undefined,
    accept: string,
  ): Promise<Response> {
    const { url, headers, connection } = this;
    const init = {
      method,
      headers: { ...headers, accept },
      ...connection,
      body: body instanceof Blob ? body : JSON.stringify(body),
      timeout: false,
      redirect: "manual" as const,
    };
    const response = await fetch(url + path, init).catch((cause: unknown) => {
      throw new UserError(
        `cannot reach davit at ${url}: ${messageOf(cause)} Is it running? See --api-url.`,
        { cause },
      );
    });
    if (response.ok) return response;
    const refusal = (await response.json().catch(() => ({}))) as {
      error?: string;
      message?: string;
    };
    throw new ApiRefusal(
      response.status,
      refusal.error ?? refusal.message ?? `${url} answered with status ${response.status}`,
    );
  }

  async json<T>(method: string, path: string, body?: object): Promise<T> {
    return (await (await this.send(method, path, body)).json()) as T;
  }

  /** A POST that may move many bytes. Meanwhile standard error shows how far it is. */
  async transfer<T>(path: string, body: object): Promise<T> {
    const lines = new LineSplitter();
    using meter = new ProgressLine();
    for await (const chunk of (await this.send("POST", path, body, "application/x-ndjson")).body ??
      []) {
      for (const { progress, result, error } of lines.push(chunk).map((line) => JSON.parse(line))) {
        if (error) throw new UserError(error);
        if (result) return result;
        meter.show(describeProgress(progress));
      }
    }
    throw new UserError("the connection to davit broke; davit sandbox list shows how things stand");
  }

  socket(path: string): WebSocket {
    const { url, headers, connection } = this;
    return new WebSocket(`${url.replace(/^http/, "ws")}/v1${path}`, { headers, ...connection });
  }
}

export function sandboxPath(id: string, rest = ""): string {
  return `/sandboxes/${encodeURIComponent(id)}${rest}`;
}

function describeProgress({ bytes, total }: { bytes: number; total?: number }): string {
  if (total) return `Restoring: ${formatBytes(bytes)} of ${formatBytes(total)}`;
  return bytes > 0 ? `Saving: ${formatBytes(bytes)}` : "Waiting";
}

export function queryOf(values: Record<string, string | number | undefined>): URLSearchParams {
  return new URLSearchParams(
    Object.entries(values).flatMap(([name, value]): [string, string][] =>
      value === undefined ? [] : [[name, String(value)]],
    ),
  );
}

/** Through the API server, so that no port-forward is needed. */
async function serviceProxy(kube: KubeClient, namespace: string) {
  const service = await kube.get(Services, { namespace, name: "davit" });
  if (!service) return undefined;
  const { headers: login, ...connection } = await kube.transport.credentials();
  const url = kube.transport.urlOf(`${pathOf(Services, service.metadata)}:api/proxy`);
  return { url, login, connection };
}

async function refuseWithNoKey(): Promise<string> {
  throw new UserError(
    "you may not read the admin key: make a key with davit sandbox key create, and set DAVIT_API_KEY",
  );
}

async function adminKey(kube: KubeClient, namespace: string): Promise<string> {
  const key = keyIn(await kube.get(Secrets, { namespace, name: ADMIN_SECRET }));
  if (key) return key;
  throw new UserError(
    `there is no Secret ${ADMIN_SECRET} in ${namespace}: start davit, set DAVIT_API_KEY, or pass --davit-namespace`,
  );
}
