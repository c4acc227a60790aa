// Reports changes under one directory, from inotify.
//
// inotify watches one directory at a time, so a recursive watcher adds each new subdirectory as it
// appears, and announces what that already holds. If the kernel's queue or ours overflows, the
// watcher fails: a client can list again, but cannot know of an event that was dropped.

import { readdirSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { LIMITS } from "../limits.ts";
import { linux } from "../linux.ts";
import { Descriptor } from "../processes/descriptor.ts";
import { type Failure, hasErrno, invalid, toFailure, tooMany } from "../protocol/failure.ts";
import { requireDirectory } from "./entries.ts";

// From inotify(7). `fs.watch` cannot tell these apart.
const IN = {
  MODIFY: 0x2,
  ATTRIB: 0x4,
  MOVED_FROM: 0x40,
  MOVED_TO: 0x80,
  CREATE: 0x100,
  DELETE: 0x200,
  DELETE_SELF: 0x400,
  OVERFLOW: 0x4000,
  IGNORED: 0x8000,
  ISDIR: 0x4000_0000,
};
const RECORD_HEADER_BYTES = 16;
const EVENT_TYPES: [mask: number, type: string][] = [
  [IN.CREATE | IN.MOVED_TO, "EVENT_TYPE_CREATE"],
  [IN.MODIFY, "EVENT_TYPE_WRITE"],
  [IN.DELETE | IN.DELETE_SELF, "EVENT_TYPE_REMOVE"],
  [IN.MOVED_FROM, "EVENT_TYPE_RENAME"],
  [IN.ATTRIB, "EVENT_TYPE_CHMOD"],
];
const WATCHED = EVENT_TYPES.reduce((all, [mask]) => all | mask, 0);
/** NFS, SMB, CIFS, SMB2 and FUSE, from statfs(2). */
const NETWORK_FILE_SYSTEMS = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546];

interface WatchOptions {
  readonly root: string;
  readonly recursive: boolean;
  readonly allowNetworkMounts: boolean;
  readonly describe?: (path: string) => object | undefined;
}

interface WatchEvent {
  readonly name: string;
  readonly type: string;
  readonly entry?: object;
}

interface Receiver {
  /** No more events are read until this resolves. */
  send(events: WatchEvent[]): Promise<void>;
  fail(failure: Failure): void;
}

export class Watcher {
  readonly id = crypto.randomUUID();
  readonly #options: WatchOptions;
  readonly #queue: Descriptor;
  /** Paths relative to the root, by inotify's watch number. */
  readonly #directories = new Map<number, string>();
  #events: WatchEvent[] = [];
  #failure: Failure | undefined;
  #receiver: Receiver | undefined;

  constructor(options: WatchOptions) {
    const { root } = options;
    requireDirectory(root);
    if (!options.allowNetworkMounts && NETWORK_FILE_SYSTEMS.includes(statfsSync(root).type >>> 0)) {
      throw invalid(`'${root}' is on a network file system: set allowNetworkMounts to watch it`);
    }
    this.#options = options;
    this.#queue = new Descriptor(linux.openInotify());
    try {
      this.#watch("", false);
    } catch (error) {
      this.#queue.close();
      throw error;
    }
    this.#pump().catch((error) => this.close(toFailure(error)));
  }

  deliverTo(receiver: Receiver): void {
    this.#receiver = receiver;
  }

  /** The events since the last call. A failure comes after those that preceded it. */
  take(): WatchEvent[] {
    if (this.#failure && this.#events.length === 0) throw this.#failure;
    return this.#events.splice(0);
  }

  close(failure?: Failure): void {
    this.#queue.close();
    this.#failure ??= failure;
    if (failure) this.#receiver?.fail(failure);
  }

  async #pump(): Promise<void> {
    while (this.#queue.open) {
      await this.#queue.ready();
      const records = this.#queue.read() ?? Buffer.alloc(0);
      for (let at = 0; at < records.length; ) {
        const end = at + RECORD_HEADER_BYTES + records.readUInt32LE(at + 12);
        const name = records.toString("utf8", at + RECORD_HEADER_BYTES, end).replace(/\0+$/, "");
        this.#handle(records.readInt32LE(at), records.readUInt32LE(at + 4), name);
        at = end;
      }
      await this.#receiver?.send(this.#events.splice(0));
    }
  }

  #handle(watch: number, mask: number, child: string): void {
    if (mask & IN.OVERFLOW) throw tooMany("unread events", LIMITS.unreadWatchEvents);
    const directory = this.#directories.get(watch);
    if (mask & IN.IGNORED) this.#directories.delete(watch);
    // What happens to a subdirectory itself is reported by its parent too.
    if (directory === undefined || (directory && !child)) return;
    const name = join(directory, child);
    this.#record(name, mask);
    if (!this.#options.recursive || !(mask & IN.ISDIR)) return;
    if (mask & IN.MOVED_FROM) this.#forget(name);
    if (mask & (IN.CREATE | IN.MOVED_TO)) this.#watchSubdirectory(name, true);
  }

  #record(name: string, mask: number): void {
    const type = EVENT_TYPES.find(([bits]) => mask & bits)?.[1];
    if (!type) return;
    if (this.#events.length >= LIMITS.unreadWatchEvents) {
      throw tooMany("unread events", LIMITS.unreadWatchEvents);
    }
    const gone = mask & (IN.DELETE | IN.DELETE_SELF | IN.MOVED_FROM);
    const entry = gone ? undefined : this.#options.describe?.(join(this.#options.root, name));
    this.#events.push({ name, type, entry });
  }

  /** A new directory can fill before it is watched, so what it holds is announced as created. */
  #watch(directory: string, announce: boolean): void {
    if (this.#directories.size >= LIMITS.directoriesPerWatcher) {
      throw tooMany("directories to watch", LIMITS.directoriesPerWatcher);
    }
    const path = join(this.#options.root, directory);
    this.#directories.set(linux.addWatch(this.#queue.fd, path, WATCHED), directory);
    if (!this.#options.recursive) return;
    for (const child of readdirSync(path, { withFileTypes: true })) {
      const name = join(directory, child.name);
      if (announce) this.#record(name, IN.CREATE);
      if (child.isDirectory()) this.#watchSubdirectory(name, announce);
    }
  }

  #watchSubdirectory(directory: string, announce: boolean): void {
    try {
      this.#watch(directory, announce);
    } catch (error) {
      if (!hasErrno(error, "ENOENT", "ENOTDIR", "EACCES")) throw error;
    }
  }

  #forget(moved: string): void {
    for (const [watch, directory] of this.#directories) {
      if (directory !== moved && !directory.startsWith(`${moved}/`)) continue;
      linux.removeWatch(this.#queue.fd, watch);
      this.#directories.delete(watch);
    }
  }
}
