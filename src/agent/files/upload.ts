import { once } from "node:events";
import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { PassThrough, pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { Busboy } from "@fastify/busboy";
import { messageOf } from "../../lib/errors.ts";
import { LIMITS } from "../limits.ts";
import { Failure, invalid, tooLarge, tooMany } from "../protocol/failure.ts";
import type { RequestUser } from "../session.ts";
import { makeDirectories } from "./entries.ts";
import { type Metadata, metadataFrom, replaceMetadata } from "./file-metadata.ts";

/** Without O_NONBLOCK, opening a named pipe would wait for ever. */
const OPEN_FLAGS = constants.O_WRONLY | constants.O_CREAT | constants.O_NONBLOCK;

interface Part {
  readonly name: string;
  readonly content: Readable;
}

/** `POST /files`. `path` is the query's, and if given it is the only one that can be written. */
export async function upload(
  request: Request,
  path: string,
  caller: RequestUser,
): Promise<Response> {
  const metadata = metadataFrom(request.headers);
  const type = request.headers.get("content-type") ?? "";
  const multipart = /^multipart\/form-data/i.test(type);
  if (!multipart && !path) throw invalid("the path parameter is required");

  const body = decodedBody(request);
  const written: object[] = [];
  for await (const part of multipart ? parts(body, type) : [{ name: path, content: body }]) {
    if (path && written.length > 0) throw invalid("with the path parameter, send only one file");
    if (written.length >= LIMITS.filesPerUpload) throw tooMany("files", LIMITS.filesPerUpload);
    if (!path && !part.name) throw invalid("a file needs a filename or the path parameter");
    written.push(await save(caller.resolve(path || part.name), part.content, metadata, caller));
  }
  if (written.length === 0) throw invalid('the form has no part named "file"');
  return Response.json(written);
}

function decodedBody(request: Request): Readable {
  const encoding = request.headers.get("content-encoding")?.toLowerCase() ?? "identity";
  if (encoding !== "identity" && encoding !== "gzip") {
    throw new Failure("invalid_argument", "the content encoding must be gzip or none", 415);
  }
  const raw = Readable.from(request.body ?? [], { objectMode: false });
  const decoder = encoding === "gzip" ? createGunzip({ chunkSize: 256 * 1024 }) : new PassThrough();
  // An error reaches whoever reads the result.
  return pipeline(raw, decoder, () => {});
}

function parts(body: Readable, type: string): AsyncIterable<Part> {
  const found = new PassThrough({ objectMode: true });
  let current: Readable | undefined;
  const fail = (error: unknown) => {
    const failure = invalid(`the form is malformed: ${messageOf(error)}`);
    current?.destroy(failure);
    found.destroy(failure);
  };
  // The parser waits for a large file to be read, but would run ahead through many small ones.
  async function* paced() {
    for await (const chunk of body) {
      yield chunk;
      if (found.writableNeedDrain) await once(found, "drain");
    }
  }
  try {
    const parser = new Busboy({
      headers: { "content-type": type },
      preservePath: true,
      isPartAFile: () => true,
    });
    parser.on("file", (field, content, filename = "") => {
      current = content.on("error", fail);
      // Clients escape these three characters, and not the percent sign itself, so `a%22b` and `a"b`
      // arrive alike.
      const name = filename.replace(/%(22|0A|0D)/g, decodeURIComponent);
      if (field === "file") found.write({ name, content });
      else content.resume();
    });
    parser.on("finish", () => found.end()).on("error", fail);
    Readable.from(paced(), { objectMode: false }).on("error", fail).pipe(parser);
  } catch (error) {
    fail(error);
  }
  return found;
}

async function save(path: string, content: Readable, metadata: Metadata, caller: RequestUser) {
  const { session } = caller;
  const mayWrite = async (): Promise<void> => {
    while (session.frozen) await session.frozen;
    session.ended.throwIfAborted();
  };
  const chunks = checked(content);
  // A body that is bad from its first byte must not cost the file that is there.
  let next = await chunks.next();
  await mayWrite();
  makeDirectories(dirname(path), caller.otherUser);
  const file = await open(path, OPEN_FLAGS, 0o644);
  try {
    const stats = await file.stat();
    if (!stats.isFile()) throw invalid(`'${path}' is not a regular file`);
    const user = caller.otherUser;
    if (user && stats.uid !== user.uid) await file.chown(user.uid, user.gid);
    replaceMetadata(file.fd, path, metadata);
    if (stats.size > 0) await file.truncate();
    for (; !next.done; next = await chunks.next()) {
      await mayWrite();
      for (let at = 0; at < next.value.length; )
        at += (await file.write(next.value, at)).bytesWritten;
    }
  } finally {
    await file.close();
  }
  return { name: basename(path), type: "file", path, metadata };
}

async function* checked(content: Readable): AsyncGenerator<Buffer, void> {
  let size = 0;
  try {
    for await (const chunk of content) {
      size += chunk.length;
      if (size > LIMITS.fileBytes) throw tooLarge("the file", LIMITS.fileBytes);
      yield chunk;
    }
  } catch (error) {
    throw error instanceof Failure ? error : invalid(`cannot read the body: ${messageOf(error)}`);
  }
}
