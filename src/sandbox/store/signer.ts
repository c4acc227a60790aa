// All that derives from the signing key: claims' MACs, sandboxes' tokens and the agents' proofs.
//
// Labels are no proof, since anyone who may create a Pod can copy them. The MAC binds a record to
// the UID of the Pod that it stands on. Tokens derive from the sandbox's first Pod and the key
// version of that day, so they are stored nowhere and stay the same when it gets another Pod.

import {
  createHmac,
  createPrivateKey,
  createPublicKey,
  type KeyObject,
  sign,
  timingSafeEqual,
} from "node:crypto";
import type { Access } from "../../router/protocol.ts";
import type { Tokens } from "../model/sandbox.ts";

/** What PKCS #8 puts before the 32 bytes of an Ed25519 seed. */
const ED25519_PREFIX = Buffer.from("302e020100300506032b657004220420", "hex");

/** Where a sandbox began, and how many Pods it has left behind. */
export interface Origin {
  readonly uid: string;
  readonly keyVersion: string;
  readonly moves: number;
}

export interface ClaimIdentity {
  readonly id: string;
  readonly namespace: string;
  readonly uid: string;
  readonly access: Access;
  /** Undefined on its first Pod. */
  readonly origin?: Origin | undefined;
}

export function keyVersionOf(mac = ""): string {
  return mac.split(".", 1)[0] ?? "";
}

function isSame(mac: string | undefined, ours: string): boolean {
  const [given, expected] = [Buffer.from(mac ?? ""), Buffer.from(ours)];
  return given.length === expected.length && timingSafeEqual(given, expected);
}

export class Signer {
  /** The highest version, which signs what is new. The others still verify. */
  readonly current: string;
  readonly #keys: ReadonlyMap<string, Buffer>;
  readonly #agentKeys = new Map<string, KeyObject>();

  /** `keys` holds at least one version, named `v1`, `v2` and so on. */
  constructor(keys: ReadonlyMap<string, Buffer>) {
    this.#keys = keys;
    this.current = `v${Math.max(...[...keys.keys()].map((version) => Number(version.slice(1))))}`;
  }

  mac({ id, namespace, uid, access, origin }: ClaimIdentity, version = this.current): string {
    const past = origin ? [origin.uid, origin.keyVersion, String(origin.moves)] : [];
    return `${version}.${this.#derive(version, "claim", id, namespace, uid, access, ...past).toString("hex")}`;
  }

  /** The sandbox's tokens, if the MAC is ours and is for this very claim. */
  verify(claim: ClaimIdentity, mac: string | undefined): Tokens | undefined {
    const version = keyVersionOf(mac);
    if (!this.#keys.has(version) || !isSame(mac, this.mac(claim, version))) return undefined;
    return this.tokens(claim.id, claim.origin ?? { uid: claim.uid, keyVersion: version });
  }

  /** Undefined if the key that they derive from is gone. */
  tokens(id: string, { uid, keyVersion }: Omit<Origin, "moves">): Tokens | undefined {
    const token = (use: string) => this.#derive(keyVersion, use, id, uid).toString("hex");
    return this.#keys.has(keyVersion)
      ? { token: token("token"), trafficToken: token("traffic") }
      : undefined;
  }

  /** `digest` stands for a snapshot's namespace, name and fields. */
  snapshotMac(digest: string, version = this.current): string {
    return `${version}.${this.#derive(version, "snapshot", digest).toString("hex")}`;
  }

  isSnapshotMac(digest: string, mac: string): boolean {
    const version = keyVersionOf(mac);
    return this.#keys.has(version) && isSame(mac, this.snapshotMac(digest, version));
  }

  /** What the agent of a new Pod checks proofs with. */
  get agentPublicKey(): string {
    return createPublicKey(this.#agentKey(this.current)).export({ format: "jwk" }).x as string;
  }

  prove(version: string, text: string): string {
    return sign(null, Buffer.from(text), this.#agentKey(version)).toString("base64url");
  }

  #agentKey(version: string): KeyObject {
    let key = this.#agentKeys.get(version);
    if (!key) {
      const der = Buffer.concat([ED25519_PREFIX, this.#derive(version, "agent")]);
      key = createPrivateKey({ key: der, format: "der", type: "pkcs8" });
      this.#agentKeys.set(version, key);
    }
    return key;
  }

  #derive(version: string, ...fields: string[]): Buffer {
    const key = this.#keys.get(version);
    if (!key) throw new Error(`the signing key has no version ${version}`);
    return createHmac("sha256", key).update(fields.join("\n")).digest();
  }
}
