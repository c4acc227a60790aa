// E2B's calls for a volume's content. davit passes them on to a sandbox that has the volume mounted.

import * as fs from "node:fs";
import { rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { VOLUME_MOUNT_PATH } from "../contract.ts";
import { LIMITS } from "../limits.ts";
import { Failure, invalid, tooMany } from "../protocol/failure.ts";
import { Message, readBody } from "../protocol/message.ts";

interface Attributes {
  readonly uid: number | undefined;
  readonly gid: number | undefined;
  readonly mode: number | undefined;
}

export async function serveVolume(request: Request, url: URL): Promise<Response> {
  const query = url.searchParams;
  const path = resolve("/", query.get("path") ?? "");
  const real = join(VOLUME_MOUNT_PATH, path);
  const isForced = query.get("force") === "true";
  const number = (name: string): number | undefined => {
    const text = query.get(name);
    if (text !== null && !/^\d{1,10}$/.test(text)) throw invalid(`${name} must be a whole number`);
    return text === null ? undefined : Number(text);
  };
  const asked = { uid: number("uid"), gid: number("gid"), mode: number("mode") };
  switch (`${request.method} ${basename(url.pathname)}`) {
    case "GET path":
      return Response.json(entryOf(path));
    case "GET dir":
      return Response.json(list(path, number("depth") ?? 1, []));
    case "GET file":
      if (!fs.statSync(real).isFile()) throw invalid(`'${path}' is not a regular file`);
      return new Response(Bun.file(real));
    case "POST dir":
      fs.mkdirSync(real, { recursive: isForced });
      return Response.json(change(path, asked), { status: 201 });
    case "PUT file":
      await write(real, request, query.get("force") !== "false");
      return Response.json(change(path, asked), { status: 201 });
    case "PATCH path": {
      const body = Message.parse((await readBody(request, LIMITS.metadataBytes)).toString());
      const field = (name: string) => (body.has(name) ? body.count(name) : undefined);
      return Response.json(
        change(path, { uid: field("uid"), gid: field("gid"), mode: field("mode") }),
      );
    }
    case "DELETE path":
      if (path === "/") throw invalid("the volume's root cannot be removed");
      await rm(real, { recursive: true });
      return new Response(null, { status: 204 });
  }
  throw new Failure("not_found", "there is no such call for a volume");
}

/** An upload that is cut short leaves the file that was there. */
async function write(real: string, { body }: Request, mayReplace: boolean): Promise<void> {
  const old = fs.statSync(real, { throwIfNoEntry: false });
  if (old && !(mayReplace && old.isFile())) throw new Failure("already_exists", "the path exists");
  fs.mkdirSync(dirname(real), { recursive: true });
  const partial = join(dirname(real), `.davit-upload-${crypto.randomUUID()}`);
  try {
    await pipeline(body ?? [], fs.createWriteStream(partial, { flush: true }));
    if (old) fs.chownSync(partial, old.uid, old.gid);
    if (old) fs.chmodSync(partial, old.mode);
    fs.renameSync(partial, real);
  } finally {
    fs.rmSync(partial, { force: true });
  }
}

function change(path: string, { uid, gid, mode }: Attributes) {
  const real = join(VOLUME_MOUNT_PATH, path);
  if (uid !== undefined || gid !== undefined) fs.lchownSync(real, uid ?? -1, gid ?? -1);
  if (mode !== undefined) fs.chmodSync(real, mode);
  return entryOf(path);
}

function list(path: string, depth: number, found: object[]): object[] {
  for (const name of fs.readdirSync(join(VOLUME_MOUNT_PATH, path)).sort()) {
    const entry = entryOf(join(path, name));
    if (found.push(entry) > LIMITS.listedEntries) throw tooMany("entries", LIMITS.listedEntries);
    if (entry.type === "directory" && depth > 1) list(entry.path, depth - 1, found);
  }
  return found;
}

function entryOf(path: string) {
  const real = join(VOLUME_MOUNT_PATH, path);
  const stats = fs.lstatSync(real);
  const { size, uid, gid, atime, mtime, ctime } = stats;
  const target = stats.isSymbolicLink() ? fs.readlinkSync(real) : undefined;
  const plain = stats.isDirectory() ? "directory" : stats.isFile() ? "file" : "unknown";
  const type = target === undefined ? plain : "symlink";
  const mode = stats.mode & 0o7777;
  return { name: basename(path), type, path, size, mode, uid, gid, atime, mtime, ctime, target };
}
