import { type ControlPath, proofText, signatureOf } from "./contract.ts";
import { Failure } from "./protocol/failure.ts";

export interface Identity {
  readonly publicKey: CryptoKey;
  readonly podUid: string;
}

export async function checkProof(
  { publicKey, podUid }: Identity,
  path: ControlPath,
  body: string,
  proof: string,
): Promise<void> {
  const signed = Buffer.from(proofText(path, podUid, body));
  if (
    !(await crypto.subtle.verify("Ed25519", publicKey, Buffer.from(proof, "base64url"), signed))
  ) {
    throw new Failure("unauthenticated", `${path} needs davit's proof for this Pod`);
  }
}

/** Compares digests, so that the time it takes says nothing of the secret. */
export function isSameSecret(given: string, secret: string): boolean {
  return sha256(given) === sha256(secret);
}

/** Checks the query of a URL from the SDK's `uploadUrl` or `downloadUrl`. */
export function checkSignature(
  query: URLSearchParams,
  operation: "read" | "write",
  token: string,
  nowSeconds: number,
): void {
  const expiry = query.get("signature_expiration");
  const expected = signatureOf(query, operation, token);
  // A "+" that nobody escaped arrives as a space.
  if (!isSameSecret((query.get("signature") ?? "").replaceAll(" ", "+"), expected)) {
    throw new Failure("unauthenticated", "invalid signature");
  }
  if (expiry !== null && !(Number(expiry) >= nowSeconds)) {
    throw new Failure("unauthenticated", "signature is already expired");
  }
}

function sha256(text: string): string {
  return Bun.CryptoHasher.hash("sha256", text, "base64");
}
