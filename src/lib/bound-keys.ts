// API keys that a namespace's own admin makes.
//
// Whoever may read such a key's digest could store it in another namespace, and draw the key's
// holder there. So the key ends with a tag of its namespace, and is known by a hash of both.

import { hashOf, sha256 } from "./digest.ts";

const TAG_LENGTH = 16;

export function namespaceTag(namespace: string): string {
  return hashOf(namespace, TAG_LENGTH);
}

/** From what is stored. */
export function boundHash(tag: string, digest: string): string {
  return sha256(`${tag}:${digest}`);
}

/** From what a caller sends. */
export function boundHashOf(key: string): string {
  return boundHash(key.slice(-TAG_LENGTH), sha256(key));
}
