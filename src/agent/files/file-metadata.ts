// A file's metadata is kept in its extended attributes, under the names that envd uses.

import { LIMITS } from "../limits.ts";
import { linux } from "../linux.ts";
import { invalid, tooLarge } from "../protocol/failure.ts";

const HEADER_PREFIX = "x-metadata-";
const ATTRIBUTE_PREFIX = "user.e2b.";

export type Metadata = Readonly<Record<string, string>>;

export function metadataFrom(headers: Headers): Metadata {
  const entries = withoutPrefix([...headers], HEADER_PREFIX);
  let size = 0;
  for (const [key, value] of entries) {
    if (key.length > LIMITS.metadataKeyBytes) {
      throw tooLarge("a metadata key", LIMITS.metadataKeyBytes);
    }
    if (!key || /[^ -~]/.test(value))
      throw invalid("metadata needs a key and a printable ASCII value");
    size += ATTRIBUTE_PREFIX.length + key.length + value.length;
  }
  if (size > LIMITS.metadataBytes) throw tooLarge("the metadata", LIMITS.metadataBytes);
  return Object.fromEntries(entries);
}

export function readMetadata(path: string): Metadata {
  const attributes = Object.entries(linux.readAttributes(path));
  return Object.fromEntries(withoutPrefix(attributes, ATTRIBUTE_PREFIX));
}

export function replaceMetadata(fd: number, path: string, metadata: Metadata): void {
  for (const key of Object.keys(readMetadata(path))) {
    linux.removeAttribute(fd, ATTRIBUTE_PREFIX + key);
  }
  for (const [key, value] of Object.entries(metadata)) {
    linux.setAttribute(fd, ATTRIBUTE_PREFIX + key, value);
  }
}

function withoutPrefix(entries: [string, string][], prefix: string): [string, string][] {
  return entries
    .filter(([name]) => name.startsWith(prefix))
    .map(([name, value]) => [name.slice(prefix.length), value]);
}
