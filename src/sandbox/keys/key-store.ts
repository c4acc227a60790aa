// The keys as they are now, from Secrets and files.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { type Secret, Secrets, secretData } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { hasStatus } from "../../kube/transport.ts";
import { sleep } from "../../lib/backoff.ts";
import { messageOf, UserError } from "../../lib/errors.ts";
import type { ApiKeys } from "../../router/protocol.ts";
import type { Context } from "../../runtime/part.ts";
import type { SandboxSettings } from "../settings.ts";
import {
  ADMIN_SECRET,
  CONTROL_PLANE_SECRET,
  hashKey,
  keyIn,
  newApiKey,
  randomHex,
  SIGNING_SECRET,
  signingKeysIn,
  type TenantKey,
  tenantKeyIn,
} from "./key-secrets.ts";
import { Signer } from "./signer.ts";

const REREAD_MS = 2000;

export type Caller = { readonly role: "admin" } | ({ readonly role: "tenant" } & TenantKey);

export class KeyStore {
  readonly secrets: Informer<Secret>;
  /** Outlives its Secret: without it, no sandbox could be reached. */
  signer: Signer | undefined;
  controlPlaneKey: string | undefined;

  readonly #context: Context;
  readonly #files: ReadonlyMap<string, string | undefined>;
  readonly #fromFiles = new Map<string, string>();
  readonly #listeners: (() => void)[] = [];
  readonly #tenants = new Map<string, TenantKey>();
  #signingKeys = new Map<string, Buffer>();
  #adminHash: string | undefined;
  #writeProblem: string | undefined;

  constructor(context: Context, settings: SandboxSettings, watchSeconds: number) {
    const { config, signal } = context;
    this.#context = context;
    this.#files = new Map([
      [ADMIN_SECRET, settings.adminKeyFile],
      [CONTROL_PLANE_SECRET, settings.controlPlaneKeyFile],
    ]);
    this.#readFiles();
    // The namespace may hold large Secrets of others, such as Helm's.
    const trim = (secret: Secret): Secret =>
      secret.metadata.name.startsWith("davit-") ? secret : { ...secret, data: undefined };
    this.secrets = context.watch(Secrets, { namespace: config.namespace, trim, watchSeconds });
    this.secrets.subscribe((next, previous) => {
      const [before, after] = [previous && tenantKeyIn(previous), next && tenantKeyIn(next)];
      if (before) this.#tenants.delete(before.hash);
      if (after) this.#tenants.set(after.hash, after);
      this.#update();
    }, signal);
    const timer = setInterval(() => this.#rereadFiles(), REREAD_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  /** Why no request can be judged yet. */
  get problem(): string | undefined {
    if (!this.secrets.synced) return this.secrets.problem ?? "the keys have not been read yet";
    const missing = !this.signer ? SIGNING_SECRET : !this.#adminHash ? ADMIN_SECRET : undefined;
    return (
      missing &&
      (this.#writeProblem ??
        `the Secret ${missing} in ${this.#context.config.namespace} is missing or holds no key`)
    );
  }

  get hashes(): ApiKeys {
    return {
      admin: this.#adminHash ? [this.#adminHash] : [],
      controlPlane: this.controlPlaneKey ? [hashKey(this.controlPlaneKey)] : [],
      tenants: Object.fromEntries([...this.#tenants].map(([hash, key]) => [hash, key.namespace])),
    };
  }

  /** Only digests are compared, so timing tells nothing about a key. */
  callerOf(hash: string): Caller | undefined {
    if (hash === this.#adminHash) return { role: "admin" };
    const tenant = this.#tenants.get(hash);
    return tenant && { role: "tenant", ...tenant };
  }

  /** `holder` is `admin`, or a tenant key's id. */
  hashOfHolder(holder: string): string | undefined {
    if (holder === "admin") return this.#adminHash;
    return [...this.#tenants.values()].find(({ id }) => id === holder)?.hash;
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Makes the Secrets that are missing, for as long as the process runs. */
  async provide(): Promise<void> {
    const { signal, log } = this.#context;
    await this.secrets.whenSynced();
    while (!signal.aborted) {
      try {
        await this.#createMissing();
        this.#writeProblem = undefined;
      } catch (error) {
        // 404: the namespace is about to be created. 409: another replica was first.
        const problem = hasStatus(error, 404, 409) ? undefined : messageOf(error);
        if (problem && problem !== this.#writeProblem)
          log.warn({ problem }, "Cannot create the keys");
        this.#writeProblem = problem;
      }
      await sleep(this.problem ? 200 : REREAD_MS, signal);
    }
  }

  async #createMissing(): Promise<void> {
    const { kube, config, log } = this.#context;
    for (const name of [SIGNING_SECRET, ADMIN_SECRET, CONTROL_PLANE_SECRET]) {
      if (this.#secret(name) || this.#files.get(name)) continue;
      // A signing key that was deleted comes back as it was, so that no sandbox is cut off.
      const signing = this.signer ? Object.fromEntries(this.#signingKeys) : { v1: randomHex(32) };
      const data = secretData(name === SIGNING_SECRET ? signing : { key: newApiKey() });
      this.secrets.absorb(
        await kube.create(Secrets, { metadata: { name, namespace: config.namespace }, data }),
      );
      log.info({ secret: name, namespace: config.namespace }, "Created a key");
    }
  }

  #secret(name: string): Secret | undefined {
    return this.secrets.get({ namespace: this.#context.config.namespace, name });
  }

  #update(): void {
    const keyOf = (name: string) => this.#fromFiles.get(name) ?? keyIn(this.#secret(name));
    const adminKey = keyOf(ADMIN_SECRET);
    this.#adminHash = adminKey && hashKey(adminKey);
    this.controlPlaneKey = keyOf(CONTROL_PLANE_SECRET);
    const signingKeys = signingKeysIn(this.#secret(SIGNING_SECRET));
    if (signingKeys.size > 0 && !Bun.deepEquals(signingKeys, this.#signingKeys)) {
      this.#signingKeys = signingKeys;
      this.signer = new Signer(signingKeys);
    }
    for (const listener of this.#listeners) listener();
  }

  #readFiles(): void {
    for (const [name, file] of this.#files) {
      if (!file) continue;
      const key = readSettingFile(this.#context, file).trim();
      if (!key) throw new UserError(`the key file ${file} is empty`);
      this.#fromFiles.set(name, key);
    }
  }

  #rereadFiles(): void {
    const before = [...this.#fromFiles.values()].join();
    try {
      this.#readFiles();
    } catch {
      // A file that is being replaced may be missing or empty for a moment. The last key stands.
    }
    if ([...this.#fromFiles.values()].join() !== before) this.#update();
  }
}

/** A file that the config file names. */
export function readSettingFile({ config }: Pick<Context, "config">, file: string): string {
  try {
    return readFileSync(resolve(config.folder, file), "utf8");
  } catch (cause) {
    throw new UserError(`cannot read ${file}, which the config file names: ${messageOf(cause)}`, {
      cause,
    });
  }
}
