// Whom the console acts as: the user's kubeconfig, and a key to the sandbox API that it can get.

import { type ConfigOptions, configOf } from "../cli/cluster-config.ts";
import { openCluster } from "../cli/cluster-options.ts";
import { type ApiOptions, SandboxApi } from "../cli/sandbox/api-client.ts";
import { createOwnKey, type StoredKey } from "../cli/sandbox/keys.ts";
import { Namespaces } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import { hasStatus } from "../kube/transport.ts";
import { systemClock } from "../lib/clock.ts";
import type { Config } from "../runtime/config/schema.ts";
import type { SessionView } from "./views.ts";

export type ConsoleOptions = ApiOptions & ConfigOptions;

/** A login's token may expire, and so does a key that the console made. */
const REOPEN_MS = 300_000;
const KEY_LIFETIME_MS = 12 * 3_600_000;
const KEY_ARRIVES_MS = 5000;

export class Session {
  readonly kube: KubeClient;
  readonly #home: string;
  #api: { readonly opened: Promise<SandboxApi>; readonly at: number } | undefined;
  readonly #keys: (StoredKey & { key: string })[] = [];

  constructor(readonly options: ConsoleOptions) {
    const { kube, namespace } = openCluster(options);
    this.kube = kube;
    this.#home = namespace;
  }

  config(): Promise<Config> {
    return configOf(this.kube, this.options);
  }

  async describe(): Promise<SessionView> {
    const all = await this.kube
      .list(Namespaces, { metadataOnly: true })
      .catch((error: unknown) => (hasStatus(error, 403) ? [] : Promise.reject(error)));
    return {
      server: this.kube.transport.server,
      namespace: all.length > 0 ? (this.options.namespace ?? "") : this.#home,
      namespaces: all.map(({ metadata }) => metadata.name),
    };
  }

  api(): Promise<SandboxApi> {
    if (this.#api && Date.now() - this.#api.at < REOPEN_MS) return this.#api.opened;
    const opened = this.#open();
    this.#api = { opened, at: Date.now() };
    opened.catch(() => {
      this.#api = undefined;
    });
    return opened;
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#keys.map(({ revoke }) => revoke()));
  }

  /** One who may not read the admin key gets a key of their namespace, if they may make one. */
  async #open(): Promise<SandboxApi> {
    const api = await SandboxApi.open(this.options, async () => {
      const last = this.#keys.at(-1);
      if (last && Date.parse(last.expiresAt ?? "") - Date.now() > 2 * REOPEN_MS) return last.key;
      const made = await createOwnKey(this.kube, this.#home, "console", KEY_LIFETIME_MS);
      this.#keys.push(made);
      return made.key;
    });
    // davit learns of a new key from its watch.
    const giveUpAt = Date.now() + (this.#keys.length > 0 ? KEY_ARRIVES_MS : 0);
    while (Date.now() < giveUpAt && !(await api.json("GET", "/auth/whoami").catch(() => false)))
      await systemClock.sleep(100);
    return api;
  }
}
