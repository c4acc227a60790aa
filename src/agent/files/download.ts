import { accessSync, constants, createReadStream, statfsSync, statSync } from "node:fs";
import { invalid } from "../protocol/failure.ts";
import type { RequestUser } from "../session.ts";

const SYSFS = 0x6265_6572;

/** `GET /files`. Bun answers a `Range` header itself. */
export function download(asked: string, caller: RequestUser): Response {
  if (!asked) throw invalid("the path parameter is required");
  const path = caller.resolve(asked);
  const stats = statSync(path);
  if (!stats.isFile()) {
    throw invalid(`'${path}' is ${stats.isDirectory() ? "a directory" : "not a regular file"}`);
  }
  accessSync(path, constants.R_OK);
  const file = Bun.file(path);
  if (stats.size > 0 && statfsSync(path).type !== SYSFS) return new Response(file);
  // Files in /proc and /sys misstate their size, so they are read to their end.
  return new Response(createReadStream(path), { headers: { "content-type": file.type } });
}
