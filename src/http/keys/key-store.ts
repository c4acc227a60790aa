// The API keys as they are now, from Secrets, SandboxKeys and files. Every look-up is from memory.

import { EventEmitter } from "node:events";
import type { Namespace, Secret } from "../../kube/builtin.ts";
import { Namespaces, Secrets, secretData } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { boundHashOf } from "../../lib/bound-keys.ts";
import { sha256 } from "../../lib/digest.ts";
import { UserError } from "../../lib/errors.ts";
import { lruMap } from "../../lib/lru.ts";
import { readSettingFile } from "../../runtime/config/schema.ts";
import type { Context } from "../../runtime/part.ts";
import { hasExpired, type SandboxKey, SandboxKeys, tenantKeyOf } from "./kind.ts";
import type { TenantKey } from "./secrets.ts";
import {
  ADMIN_SECRET,
  CONTROL_PLANE_SECRET,
  keyIn,
  NAMESPACE_UID_ANNOTATION,
  newApiKey,
  tenantKeyIn,
} from "./secrets.ts";

const REREAD_MS = 2000;
/** Those of revoked keys are kept too, for their sandboxes' history. */
const MAX_NAMES = 100_000;
/** Binds a key whose namespace was gone when the key was first seen. No namespace has this UID. */
const DELETED = "deleted";

export type Caller =
  { readonly role: "admin"; readonly hash: string } | ({ readonly role: "tenant" } & TenantKey);

export interface KeyFiles {
  readonly adminKeyFile?: string | undefined;
  readonly controlPlaneKeyFile?: string | undefined;
}

export class KeyStore extends EventEmitter<{ change: [] }> {
  readonly secrets: Informer<Secret>;
  readonly namespaces: Informer<Namespace>;
  readonly ownKeys: Informer<SandboxKey>;
  controlPlaneKey: string | undefined;

  readonly #context: Context;
  readonly #files: ReadonlyMap<string, string | undefined>;
  readonly #fromFiles = new Map<string, string>();
  readonly #tenants = new Map<string, TenantKey>();
  /** The SandboxKeys that have not expired, by hash. */
  readonly #own = new Map<string, TenantKey>();
  readonly #names = lruMap<string>(MAX_NAMES);
  /** For unbound keys, by hash: the namespace's UID when the key was first seen here. */
  readonly #firstSeenIn = new Map<string, string>();
  #adminHash: string | undefined;

  constructor(context: Context, files: KeyFiles, watchSeconds: number) {
    super();
    const { config, signal, clock } = context;
    this.#context = context;
    this.#files = new Map([
      [ADMIN_SECRET, files.adminKeyFile],
      [CONTROL_PLANE_SECRET, files.controlPlaneKeyFile],
    ]);
    this.#readFiles();
    // The namespace may hold large Secrets of others, such as Helm's.
    const trim = (secret: Secret): Secret =>
      secret.metadata.name.startsWith("davit-") ? secret : { ...secret, data: undefined };
    this.secrets = context.watch(Secrets, { namespace: config.namespace, trim, watchSeconds });
    this.namespaces = context.watch(Namespaces, { metadataOnly: true, watchSeconds });
    this.secrets.subscribe((next, previous) => {
      const [before, after] = [previous && tenantKeyIn(previous), next && tenantKeyIn(next)];
      if (before) this.#tenants.delete(before.hash);
      if (before?.namespaceUid) this.#firstSeenIn.delete(before.hash);
      if (after) this.#tenants.set(after.hash, after);
      if (after) this.#names.set(after.id, after.name);
      this.#update();
    }, signal);
    this.namespaces.subscribe(
      (next, previous) => !(next && previous) && this.emit("change"),
      signal,
    );
    this.ownKeys = context.watch(SandboxKeys, { watchSeconds });
    this.ownKeys.subscribe((next, previous) => {
      if (previous) this.#own.delete(tenantKeyOf(previous).hash);
      const key = next && !next.metadata.deletionTimestamp && tenantKeyOf(next);
      if (key) this.#names.set(key.id, key.name);
      if (key && !hasExpired(key, clock.now())) this.#own.set(key.hash, key);
      this.emit("change");
    }, signal);
    clock.every(REREAD_MS, signal, () => {
      this.#rereadFiles();
      this.#dropExpired();
    });
  }

  /** Why no request can be judged yet. */
  get problem(): string | undefined {
    const unsynced = [this.secrets, this.namespaces].find(({ synced }) => !synced);
    if (unsynced) return unsynced.problem ?? "the keys have not been read yet";
    // If they cannot be watched, as before their CRD is installed, the other keys must still work.
    if (!this.ownKeys.synced && !this.ownKeys.problem) return "the keys have not been read yet";
    return this.#adminHash ? undefined : this.missing(ADMIN_SECRET);
  }

  /** What the router needs to know. */
  get hashes() {
    const stored = [...this.#tenants.values()].filter((key) => this.#opens(key));
    const tenants = [...stored, ...this.#own.values()];
    return {
      admin: this.#adminHash ? [this.#adminHash] : [],
      controlPlane: this.controlPlaneKey ? [sha256(this.controlPlaneKey)] : [],
      tenants: Object.fromEntries(tenants.map(({ hash, namespace }) => [hash, namespace])),
    };
  }

  /** Only digests are compared, so timing tells nothing about a key. */
  callerOf(hash: string | undefined): Caller | undefined {
    if (hash && hash === this.#adminHash) return { role: "admin", hash };
    const own = this.#own.get(hash ?? "");
    if (own && !hasExpired(own, this.#context.clock.now())) return { role: "tenant", ...own };
    const tenant = this.#tenants.get(hash ?? "");
    return tenant && this.#opens(tenant) ? { role: "tenant", ...tenant } : undefined;
  }

  callerWith(key: string): Caller | undefined {
    return this.callerOf(sha256(key)) ?? this.callerOf(boundHashOf(key));
  }

  nameOf(id: string | undefined): string | undefined {
    return this.#names.peek(id ?? "") || undefined;
  }

  /** `holder` is `admin`, or a tenant key's id. */
  callerNamed(holder: string): Caller | undefined {
    const tenant = [...this.#tenants.values(), ...this.#own.values()].find(
      ({ id }) => id === holder,
    );
    return this.callerOf(holder === "admin" ? this.#adminHash : tenant?.hash);
  }

  secret(name: string): Secret | undefined {
    return this.secrets.get({ namespace: this.#context.config.namespace, name });
  }

  missing(name: string): string {
    return `the Secret ${name} in ${this.#context.config.namespace} is missing or holds no key`;
  }

  async create(name: string, values: Record<string, string | Uint8Array>): Promise<void> {
    const { kube, config, log } = this.#context;
    const metadata = { name, namespace: config.namespace };
    this.secrets.absorb(await kube.create(Secrets, { metadata, data: secretData(values) }));
    log.info({ secret: name, namespace: config.namespace }, "Created a key");
  }

  /** Makes the keys that are missing, and binds the first release's keys to their namespaces. */
  async provide(): Promise<void> {
    const { kube } = this.#context;
    for (const [name, file] of this.#files)
      if (!file && !this.secret(name)) await this.create(name, { key: newApiKey() });
    if ([...this.#tenants.values()].every(({ namespaceUid }) => namespaceUid)) return;
    for (const secret of this.secrets.list()) {
      const key = tenantKeyIn(secret);
      if (!key || key.namespaceUid) continue;
      const uid =
        this.#firstSeenIn.get(key.hash) ??
        (await kube.get(Namespaces, { name: key.namespace }))?.metadata.uid;
      const { resourceVersion } = secret.metadata;
      const annotations = { [NAMESPACE_UID_ANNOTATION]: uid ?? DELETED };
      await kube.patch(Secrets, secret.metadata, { metadata: { resourceVersion, annotations } });
    }
  }

  #opens({ hash, namespace, namespaceUid }: TenantKey): boolean {
    const uid = this.namespaces.get(namespace)?.metadata.uid;
    if (!uid) return false;
    if (!namespaceUid && !this.#firstSeenIn.has(hash)) this.#firstSeenIn.set(hash, uid);
    return uid === (namespaceUid ?? this.#firstSeenIn.get(hash));
  }

  #dropExpired(): void {
    const now = this.#context.clock.now();
    const expired = [...this.#own.values()].filter((key) => hasExpired(key, now));
    for (const { hash } of expired) this.#own.delete(hash);
    if (expired.length > 0) this.emit("change");
  }

  #update(): void {
    const keyOf = (name: string) => this.#fromFiles.get(name) ?? keyIn(this.secret(name));
    const adminKey = keyOf(ADMIN_SECRET);
    this.#adminHash = adminKey && sha256(adminKey);
    this.controlPlaneKey = keyOf(CONTROL_PLANE_SECRET);
    this.emit("change");
  }

  #readFiles(): void {
    for (const [name, file] of this.#files) {
      if (!file) continue;
      const key = readSettingFile(this.#context.config, file).trim();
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
