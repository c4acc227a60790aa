// Reads the files that users name, within a limit, and says in their words why it cannot.

import { isUtf8 } from "node:buffer";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { FileError, messageOf } from "./errors.ts";
import { readAtMost } from "./streams.ts";

const MAX_BYTES = 4 * 1024 * 1024;
const REASONS: Record<string, string> = {
  ENOENT: "no such file",
  EISDIR: "is a folder, not a file",
  EACCES: "permission denied",
};

/** `-` is standard input. */
export async function readBytes(file: string): Promise<Buffer> {
  const stream = () => (file === "-" ? Bun.stdin : Bun.file(file)).stream();
  let bytes: Buffer | undefined;
  try {
    bytes = await readAtMost(stream(), MAX_BYTES);
  } catch (error) {
    throw new FileError([`${file}: ${reasonOf(error)}`]);
  }
  if (!bytes) throw new FileError([`${file}: is larger than the limit of 4 MiB`]);
  return bytes;
}

export async function readText(file: string): Promise<string> {
  return decodeText(await readBytes(file), file);
}

/** UTF-8, or what a byte order mark says. */
export function decodeText(bytes: Uint8Array, file: string): string {
  const text = legacyHookDecode(bytes);
  const fault = text.search(isUtf8(bytes) ? /\0/ : /[\0\ufffd]/);
  if (fault < 0) return text;
  const line = text.slice(0, fault).split("\n").length;
  throw new FileError([`${file}:${line}: is not UTF-8 or UTF-16 text; save it as UTF-8`]);
}

export function reasonOf(error: unknown): string {
  return REASONS[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error);
}
