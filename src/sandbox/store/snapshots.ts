// The SandboxSnapshots: this replica's view of them, and every write to one.
//
// Whoever may edit a namespace can write such an object, and could name another tenant's bytes in
// it. So only one whose MAC holds is ever read from, or has its bytes deleted. The MAC covers the
// namespace and the name, and no UID, so that a restored backup of the cluster still works.

import { EventEmitter } from "node:events";
import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import type { Ref } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { hashOf, randomHex } from "../../lib/digest.ts";
import { FINALIZER } from "../../runtime/controller/finalizers.ts";
import { type SandboxSnapshot, SandboxSnapshots } from "../kinds.ts";
import { LABEL } from "./marks.ts";
import type { SigningKeys } from "./signing-keys.ts";
import { readStored, type StoredSandbox } from "./stored.ts";

export type SnapshotFields = Omit<SandboxSnapshot["spec"], "mac">;

const MAX_CONFLICTS = 20;

export class SnapshotRecords extends EventEmitter<{ change: [sandboxId: string] }> {
  readonly inNamespace: (namespace: string) => SandboxSnapshot[];
  readonly #ofSandbox: (id: string) => SandboxSnapshot[];
  /** The UIDs of those that we have deleted, until the watch has them gone. */
  readonly #discarded = new Set<string>();
  #verdicts = new WeakMap<
    SandboxSnapshot,
    { isSigned: boolean; stored?: StoredSandbox | undefined }
  >();

  constructor(
    readonly informer: Informer<SandboxSnapshot>,
    readonly signing: SigningKeys,
    signal: AbortSignal,
  ) {
    super();
    this.inNamespace = informer.index(({ metadata }) => [metadata.namespace], signal);
    this.#ofSandbox = informer.index(
      ({ spec }) => (spec.purpose === "Pause" ? [spec.sandbox] : []),
      signal,
    );
    informer.subscribe((next, previous) => {
      if (!next && previous) this.#discarded.delete(previous.metadata.uid);
      for (const id of new Set([previous?.spec.sandbox, next?.spec.sandbox]))
        if (id) this.emit("change", id);
    }, signal);
    signing.on("change", () => {
      this.#verdicts = new WeakMap();
      for (const { spec } of informer.list()) this.emit("change", spec.sandbox);
    });
  }

  isSigned(snapshot: SandboxSnapshot): boolean {
    return this.#judge(snapshot).isSigned;
  }

  isDiscarded({ metadata }: SandboxSnapshot): boolean {
    return !!metadata.deletionTimestamp || this.#discarded.has(metadata.uid);
  }

  /** Signed, whole, and not on its way out. */
  isUsable(snapshot: SandboxSnapshot): boolean {
    return !!snapshot.spec.sha256 && !this.isDiscarded(snapshot) && this.isSigned(snapshot);
  }

  /** The signed Pause snapshots of a sandbox, whole or not. */
  pausesOf(id: string): StoredSandbox[] {
    return this.#ofSandbox(id).flatMap((snapshot) => this.#judge(snapshot).stored ?? []);
  }

  isUnreadable(id: string, namespace: string | undefined): boolean {
    return this.#ofSandbox(id).some(
      (it) =>
        it.metadata.namespace === (namespace ?? it.metadata.namespace) &&
        this.isUsable(it) &&
        !this.#judge(it).stored,
    );
  }

  /** Takes in what the API server has now: of one sandbox, or else all of a namespace. */
  async refresh(
    kube: KubeClient,
    namespace: string | undefined,
    sandboxId?: string,
  ): Promise<void> {
    const labelSelector = sandboxId && `${LABEL.id}=${sandboxId}`;
    const known = sandboxId ? this.#ofSandbox(sandboxId) : [];
    const live = await kube.list(SandboxSnapshots, { namespace, labelSelector });
    for (const snapshot of live) this.informer.absorb(snapshot);
    for (const gone of known.filter(({ metadata }) => metadata.namespace === namespace))
      if (
        !live.some(({ metadata }) => metadata.uid === gone.metadata.uid) &&
        !(await kube.get(SandboxSnapshots, gone.metadata))
      )
        this.#noteDiscarded(gone);
  }

  /** It has its finalizer before the first byte is stored. */
  async create(
    kube: KubeClient,
    namespace: string,
    fields: SnapshotFields,
  ): Promise<SandboxSnapshot> {
    const ref = { namespace, name: `${fields.purpose.toLowerCase()}-${randomHex(10)}` };
    const metadata = { ...ref, labels: { [LABEL.id]: fields.sandbox }, finalizers: [FINALIZER] };
    const created = await kube.create(SandboxSnapshots, {
      metadata,
      spec: this.#signed(ref, fields),
    });
    this.informer.absorb(created);
    return created;
  }

  /** Decides again after a conflict. Gives the snapshot as it then is, or undefined if it is gone. */
  async update(
    kube: KubeClient,
    snapshot: SandboxSnapshot,
    decide: (current: SandboxSnapshot) => Partial<SnapshotFields> | undefined,
  ): Promise<SandboxSnapshot | undefined> {
    const { uid } = snapshot.metadata;
    const cached = this.informer.get(snapshot.metadata);
    let current: SandboxSnapshot | undefined = cached?.metadata.uid === uid ? cached : snapshot;
    for (let conflicts = 0; current?.metadata.uid === uid; conflicts++) {
      if (this.isDiscarded(current) || !this.isSigned(current)) return undefined;
      const change = decide(current);
      if (!change) return current;
      const value = this.#signed(current.metadata, { ...current.spec, ...change });
      const { resourceVersion } = current.metadata;
      try {
        const written = await kube.patch(SandboxSnapshots, current.metadata, {
          metadata: { resourceVersion },
          spec: Object.fromEntries(Object.entries(value).map(([name, it]) => [name, it ?? null])),
        });
        this.informer.absorb(written);
        return written;
      } catch (error) {
        if (!hasStatus(error, 404, 409) || conflicts >= MAX_CONFLICTS) throw error;
      }
      current = await kube.get(SandboxSnapshots, snapshot.metadata);
      if (current) this.informer.absorb(current);
    }
    this.#noteDiscarded(snapshot);
    return undefined;
  }

  /** The leader then deletes its bytes. With `ifUnchanged` it fails with 409 if it has changed. */
  async discard(kube: KubeClient, snapshot: SandboxSnapshot, ifUnchanged = false): Promise<void> {
    if (this.isDiscarded(snapshot)) return;
    await kube.delete(SandboxSnapshots, snapshot, { ifUnchanged });
    this.#noteDiscarded(snapshot);
  }

  #noteDiscarded({ metadata, spec }: SandboxSnapshot): void {
    if (this.informer.get(metadata)?.metadata.uid === metadata.uid)
      this.#discarded.add(metadata.uid);
    this.emit("change", spec.sandbox);
  }

  #signed(ref: Ref, fields: SnapshotFields): SandboxSnapshot["spec"] {
    return { ...fields, mac: this.signing.required().snapshotMac(digestOf(ref, fields)) };
  }

  #judge(snapshot: SandboxSnapshot) {
    const { signer } = this.signing;
    let verdict = this.#verdicts.get(snapshot);
    if (!verdict) {
      const isSigned = !!signer?.isSnapshotMac(
        digestOf(snapshot.metadata, snapshot.spec),
        snapshot.spec.mac,
      );
      verdict = { isSigned, stored: signer && isSigned ? readStored(snapshot, signer) : undefined };
      this.#verdicts.set(snapshot, verdict);
    }
    return verdict;
  }
}

function digestOf({ namespace, name }: Ref, fields: SnapshotFields): string {
  return hashOf([namespace, name, { ...fields, mac: undefined }], 64);
}
