// Keeps hold of the signing key, without which no sandbox can be reached.
//
// The Secret can be deleted, and a replica that starts just then cannot tell that from a new
// install. So a key is made only while no Pod or snapshot carries a MAC, a replica that holds the key puts the
// Secret back, and a version that sandboxes depend on is never exchanged for other bytes.

import { EventEmitter } from "node:events";
import type { KeyStore } from "../../http/keys/key-store.ts";
import type { Pod, Secret } from "../../kube/builtin.ts";
import { isMirror } from "../../kube/copies.ts";
import type { Informer } from "../../kube/informer.ts";
import { randomHex } from "../../lib/digest.ts";
import type { Logger } from "../../runtime/log.ts";
import type { SandboxSnapshot } from "../kinds.ts";
import { ANNOTATION, LABEL, SIGNING_SECRET } from "./marks.ts";
import { verifyClaim } from "./record.ts";
import { keyVersionOf, Signer } from "./signer.ts";
import { readPaused } from "./stored.ts";

export function signingKeysIn(secret: Secret | undefined): Map<string, Buffer> {
  const entries = secret && !isMirror(secret) ? Object.entries(secret.data ?? {}) : [];
  const keys = entries.map(([version, value]) => [version, Buffer.from(value, "base64")] as const);
  return new Map(
    keys.filter(([version, key]) => /^v[1-9][0-9]{0,5}$/.test(version) && key.length >= 32),
  );
}

export class SigningKeys extends EventEmitter<{ change: [] }> {
  signer: Signer | undefined;
  #held = new Map<string, Buffer>();
  /** The versions that the Secret has other bytes for. */
  #disputed = "";

  constructor(
    readonly keys: KeyStore,
    readonly pods: Informer<Pod>,
    readonly snapshots: Informer<SandboxSnapshot>,
    readonly log: Logger,
  ) {
    super();
    keys.on("change", () => this.#update());
    this.#update();
  }

  get problem(): string | undefined {
    if (this.signer) return undefined;
    const missing = this.keys.missing(SIGNING_SECRET);
    if (!this.#isInUse()) return missing;
    return `${missing}, and sandboxes are signed with it. Restore it, or give them up: kubectl delete pods,sandboxsnapshots -A -l ${LABEL.id}`;
  }

  required(): Signer {
    if (!this.signer) throw new Error(this.problem);
    return this.signer;
  }

  /** Makes the Secret if it is missing, and that cuts off no sandbox. */
  async provide(): Promise<void> {
    this.#update();
    if (this.keys.secret(SIGNING_SECRET)) return;
    if (this.signer) return this.keys.create(SIGNING_SECRET, Object.fromEntries(this.#held));
    const isAllSeen = [this.pods, this.snapshots].every(
      ({ synced, problem }) => synced && !problem,
    );
    if (isAllSeen && !this.#isInUse())
      await this.keys.create(SIGNING_SECRET, { v1: randomHex(32) });
  }

  #isInUse(version?: string): boolean {
    const needsIt = ({ metadata, spec }: SandboxSnapshot): boolean =>
      !metadata.deletionTimestamp &&
      (!version || [keyVersionOf(spec.mac), readPaused(spec)?.origin.keyVersion].includes(version));
    if (this.snapshots.list().some(needsIt)) return true;
    return this.pods.list().some((pod) => {
      const mac = pod.metadata.annotations?.[ANNOTATION.mac];
      if (!mac || pod.metadata.deletionTimestamp) return false;
      if (!version) return true;
      const claimed = verifyClaim(pod, this.signer);
      return claimed && [keyVersionOf(mac), claimed.record.origin?.keyVersion].includes(version);
    });
  }

  #update(): void {
    const stored = signingKeysIn(this.keys.secret(SIGNING_SECRET));
    if (stored.size === 0) return;
    const disputed = [...this.#held].filter(
      ([version, key]) => stored.get(version)?.equals(key) === false && this.#isInUse(version),
    );
    const versions = disputed.map(([version]) => version).join();
    if (versions && versions !== this.#disputed)
      this.log.error(
        { secret: SIGNING_SECRET, versions },
        "A signing key that sandboxes depend on was replaced. This replica keeps the old one: restore the Secret before it restarts",
      );
    this.#disputed = versions;
    const next = new Map([...stored, ...disputed]);
    if (Bun.deepEquals(next, this.#held)) return;
    this.#held = next;
    this.signer = new Signer(next);
    this.emit("change");
  }
}
