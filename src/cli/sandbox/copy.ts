// `davit sandbox cp`. What a sandbox says of its files is untrusted: no name may lead out of the
// target, and no link is made or followed.

import { createWriteStream, mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import { UserError } from "../../lib/errors.ts";
import { escapeControls } from "../../lib/text.ts";
import { printError } from "../output.ts";
import { formatBytes, ProgressLine } from "../progress-line.ts";
import { type ApiOptions, queryOf, SandboxApi, sandboxPath, withApiOptions } from "./api-client.ts";

const REMOTE = /^([0-9a-z][-0-9a-z]{19,}):(.*)$/s;
const FOLDER = "FILE_TYPE_DIRECTORY";
const MAX_DEPTH = 256;
const PATHS_PER_COMMAND = 20;

interface Entry {
  readonly name: string;
  readonly type: string;
  readonly mode?: number;
  readonly symlinkTarget?: string;
}

export function defineCopy(command: Command): void {
  withApiOptions(command.command("cp <from> <to>"))
    .description("Copy a file or a folder into or out of a sandbox: davit sandbox cp ID:/tmp/out .")
    .action(async (from: string, to: string, options: ApiOptions) => {
      const [source, target] = [REMOTE.exec(from), REMOTE.exec(to)];
      if (!source === !target) throw new UserError("write exactly one of the two paths as ID:path");
      const [, id = "", path] = source ?? target ?? [];
      using copy = new Copy(await SandboxApi.open(options), id);
      await (source ? copy.out(path || ".", to) : copy.in(from, path || "."));
    });
}

class Copy {
  readonly #progress = new ProgressLine();
  readonly #executables: string[] = [];
  #bytes = 0;

  constructor(
    readonly api: SandboxApi,
    readonly id: string,
  ) {}

  async in(local: string, remote: string): Promise<void> {
    if (!statSync(local, { throwIfNoEntry: false })) throw new UserError(`there is no ${local}`);
    const there = await this.#stat(remote).catch(() => undefined);
    const isInto = there?.type === FOLDER || remote.endsWith("/");
    await this.#upload(local, isInto ? posix.join(remote, basename(local)) : remote);
    await this.#makeExecutable();
  }

  async out(remote: string, local: string): Promise<void> {
    const entry = await this.#stat(remote);
    const isInto = statSync(local, { throwIfNoEntry: false })?.isDirectory() || local.endsWith("/");
    await this.#download(
      remote,
      entry,
      isInto ? join(local, posix.basename(posix.resolve("/", remote))) : local,
      0,
    );
  }

  [Symbol.dispose](): void {
    this.#progress[Symbol.dispose]();
  }

  async #upload(local: string, remote: string): Promise<void> {
    const stats = statSync(local);
    if (!stats.isDirectory()) {
      const [written] = await this.api.json<{ path: string }[]>(
        "PUT",
        this.#pathOf("file", remote),
        Bun.file(local),
      );
      if (written && stats.mode & 0o100) this.#executables.push(written.path);
      return this.#count(stats.size);
    }
    const entries = readdirSync(local, { withFileTypes: true });
    if (entries.length === 0 && !(await this.#stat(remote).catch(() => undefined)))
      await this.api.json("PUT", this.#pathOf("folder", remote));
    for (const entry of entries) {
      const path = join(local, entry.name);
      if (entry.isFile() || entry.isDirectory())
        await this.#upload(path, posix.join(remote, entry.name));
      else skip(path);
    }
  }

  async #download(
    remote: string,
    { type, mode = 0 }: Entry,
    local: string,
    depth: number,
  ): Promise<void> {
    if (type !== FOLDER) return this.#save(remote, local, mode & 0o100 ? 0o777 : 0o666);
    if (depth > MAX_DEPTH) throw new UserError(`folders are nested more than ${MAX_DEPTH} deep`);
    mkdirSync(local, { recursive: true });
    const { entries = [] } = await this.api.json<{ entries?: Entry[] }>(
      "GET",
      this.#pathOf("folder", remote),
    );
    for (const entry of entries) {
      const { name, symlinkTarget } = entry;
      const path = posix.join(remote, name);
      const isPlain = !symlinkTarget && [FOLDER, "FILE_TYPE_FILE"].includes(entry.type);
      if (isPlain && !/^\.{0,2}$|\//.test(name))
        await this.#download(path, entry, join(local, name), depth + 1);
      else skip(path);
    }
  }

  /** A transfer that breaks leaves the file that was there. */
  async #save(remote: string, local: string, mode: number): Promise<void> {
    const { body } = await this.api.send("GET", this.#pathOf("file", remote));
    mkdirSync(dirname(local), { recursive: true });
    const partial = join(dirname(local), `.davit-${crypto.randomUUID()}`);
    const counted = body?.pipeThrough(
      new TransformStream<Uint8Array>({
        transform: (chunk, stream) => {
          this.#count(chunk.length);
          stream.enqueue(chunk);
        },
      }),
    );
    try {
      await pipeline(counted ?? [], createWriteStream(partial, { mode }));
      renameSync(partial, local);
    } finally {
      rmSync(partial, { force: true });
    }
  }

  async #makeExecutable(): Promise<void> {
    const quoted = this.#executables.map((path) => `'${path.replaceAll("'", "'\\''")}'`);
    for (let at = 0; at < quoted.length; at += PATHS_PER_COMMAND) {
      const command = `chmod +x ${quoted.slice(at, at + PATHS_PER_COMMAND).join(" ")}`;
      const path = sandboxPath(this.id, "/exec");
      const { exitCode } = await this.api.json<{ exitCode: number }>("POST", path, { command });
      if (exitCode !== 0) throw new UserError("the files were copied, and chmod failed on them");
    }
  }

  async #stat(path: string): Promise<Entry> {
    return (await this.api.json<{ entry: Entry }>("GET", this.#pathOf("entry", path))).entry;
  }

  #pathOf(what: string, path: string): string {
    return sandboxPath(this.id, `/${what}?${queryOf({ path })}`);
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    this.#progress.show(`Copying: ${formatBytes(this.#bytes)} so far`);
  }
}

function skip(path: string): void {
  printError(`davit: left out ${escapeControls(path)}, which is neither a file nor a folder`);
}
