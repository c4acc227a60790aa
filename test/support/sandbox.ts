// Pools and the REST API, for tests and benchmarks.

import { parse } from "yaml";
import { ADMIN_SECRET, keyIn } from "../../src/http/keys/secrets.ts";
import { Pods, Secrets } from "../../src/kube/builtin.ts";
import { SandboxPools } from "../../src/sandbox/kinds.ts";
import { isClaimable } from "../../src/sandbox/store/pods.ts";
import { kube } from "./cluster.ts";
import { DAVIT, freePorts, output } from "./command.ts";
import { type DavitOptions, startDavit } from "./davit.ts";
import { startEnvoy } from "./envoy.ts";
import { eventually } from "./eventually.ts";

/** Serves the Pod's name at / and the image's version at /version, on port 8080. */
export const WEB_CONTAINER = {
  name: "main",
  image: "localhost/busybox:1",
  command: [
    "sh",
    "-c",
    "hostname > /tmp/index.html; cp /version /tmp; trap exit TERM; httpd -f -p 8080 -h /tmp & wait",
  ],
};

export const WEB_POOL = { agent: "None", template: { spec: { containers: [WEB_CONTAINER] } } };

export const BASH_POOL = {
  template: { spec: { containers: [{ name: "main", image: "localhost/bash:1" }] } },
};

export function createPool(namespace: string, name: string, spec: object) {
  return kube.create(SandboxPools, { metadata: { namespace, name }, spec } as never);
}

export function patchPool(namespace: string, name: string, spec: object) {
  return kube.patch(SandboxPools, { namespace, name }, { spec });
}

/** Less those that are being deleted. */
export async function podsOf(
  namespace: string,
  pool: string,
  selector = "davit.dev/sandbox-phase",
) {
  const pods = await kube.list(Pods, {
    namespace,
    labelSelector: `davit.dev/sandbox-pool=${pool},${selector}`,
  });
  return pods.filter(({ metadata }) => !metadata.deletionTimestamp);
}

/** Waits until exactly this many Pods are idle, and all of them ready. */
export async function untilWarm(namespace: string, pool: string, count: number) {
  const { idle } = await eventually(
    async () => {
      const idle = await podsOf(namespace, pool, "davit.dev/sandbox-phase=idle");
      return idle.length === count && idle.every(isClaimable) && { idle };
    },
    { timeoutMs: 180_000, everyMs: 200 },
  );
  return idle;
}

export async function storedKey(name = ADMIN_SECRET, namespace = "davit-system"): Promise<string> {
  return eventually(async () => keyIn(await kube.get(Secrets, { namespace, name })));
}

export function restClient(api: string, key: string) {
  async function call(method: string, path: string, body?: unknown, init: RequestInit = {}) {
    const response = await fetch(`http://${api}${path}`, {
      method,
      body: typeof body === "string" ? body : JSON.stringify(body),
      ...init,
      headers: { "agentbox-api-key": key, ...init.headers },
    });
    const text = await response.text();
    return { status: response.status, headers: response.headers, body: text && JSON.parse(text) };
  }
  return {
    call,
    async claim(namespace: string, poolName: string, more: object = {}) {
      const { status, body } = await call("POST", "/v1/sandboxes", {
        namespace,
        poolName,
        ...more,
      });
      if (status !== 201) throw new Error(`the claim got ${status}: ${JSON.stringify(body)}`);
      return body;
    },
    get: (id: string) => call("GET", `/v1/sandboxes/${id}`),
    release: (id: string) => call("DELETE", `/v1/sandboxes/${id}`),
    exec: async (id: string, command: string) =>
      (await call("POST", `/v1/sandboxes/${id}/exec`, { command })).body,
  };
}

/** A request for port 8080 of a sandbox, through the gateway or Envoy at `proxy`. */
export async function visit(
  proxy: string,
  id: string,
  headers: Record<string, string>,
  path = "/",
) {
  const response = await fetch(`http://${proxy}${path}`, {
    headers: { "x-sandbox-id": id, "x-sandbox-port": "8080", ...headers },
  });
  return { status: response.status, text: (await response.text()).trim() };
}

export type SandboxDavit = Awaited<ReturnType<typeof startSandboxDavit>>;

/** davit with the sandbox part alone, and an administrator's client for it. */
export async function startSandboxDavit(
  { config, ...options }: DavitOptions = {},
  keyInFile?: string,
) {
  const davit = await startDavit({ ...options, config: { controllers: ["sandbox"], ...config } });
  const key = keyInFile ?? (await storedKey());
  const admin = { "agentbox-api-key": key };
  return {
    ...davit,
    ...restClient(davit.listen.api, key),
    key,
    visit: (id: string, path = "/") => visit(davit.listen.gateway, id, admin, path),
    /** The page, once the sandbox's own server listens. */
    page: (id: string, path = "/") =>
      eventually(async () => {
        const { status, text } = await visit(davit.listen.gateway, id, admin, path);
        if (status !== 200) throw new Error(`${status} ${text}`);
        return text;
      }),
  };
}

/** Real Envoy, with the output of `davit envoy-config`. */
export async function startEnvoyFor({ configFile }: { configFile: string }, ...flags: string[]) {
  const address = `127.0.0.1:${freePorts(1)[0]}`;
  const config = parse(
    await output([DAVIT, "envoy-config", "--config", configFile, "--listen", address, ...flags]),
  );
  return { ...(await startEnvoy(config)), address };
}
