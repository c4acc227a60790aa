// The files that a compose file consists of and points to.
import { decodeText } from "../../../lib/documents.ts";
import { FileError, messageOf } from "../../../lib/errors.ts";
import { readAtMost } from "../../../lib/streams.ts";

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

export function reasonOf(error: unknown): string {
  return REASONS[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error);
}
