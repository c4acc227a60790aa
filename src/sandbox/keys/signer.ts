// All that derives from the signing key: claims' MACs, sandboxes' tokens and the agents' proofs.
import {
  createHmac,
  createPrivateKey,
  createPublicKey,
  type KeyObject,
  sign,
  timingSafeEqual,
} from "node:crypto";
import type { Access } from "../../router/protocol.ts";

/** What PKCS #8 puts before the 32 bytes of an Ed25519 seed. */
const ED25519_PREFIX = Buffer.from("302e020100300506032b657004220420", "hex");

export interface ClaimIdentity {
  readonly id: string;
  readonly namespace: string;
  readonly uid: string;
  readonly access: Access;
}

export interface Tokens {
  readonly token: string;
  readonly trafficToken: string;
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

  mac({ id, namespace, uid, access }: ClaimIdentity, version = this.current): string {
    return `${version}.${this.#derive(version, "claim", id, namespace, uid, access).toString("hex")}`;
  }

  /** The sandbox's tokens, if the MAC is ours and is for this very claim. */
  verify(claim: ClaimIdentity, mac: string | undefined): Tokens | undefined {
    const version = mac?.split(".", 1)[0] ?? "";
    if (!mac || !this.#keys.has(version)) return undefined;
    const [given, expected] = [Buffer.from(mac), Buffer.from(this.mac(claim, version))];
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) return undefined;
    const token = (use: string) => this.#derive(version, use, claim.id, claim.uid).toString("hex");
    return { token: token("token"), trafficToken: token("traffic") };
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
