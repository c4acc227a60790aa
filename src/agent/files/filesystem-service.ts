import { lstatSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { LIMITS } from "../limits.ts";
import type { Method } from "../protocol/connect.ts";
import { type EventStream, frame } from "../protocol/event-stream.ts";
import { Failure, hasErrno, invalid, tooMany } from "../protocol/failure.ts";
import type { Message } from "../protocol/message.ts";
import type { RequestUser } from "../session.ts";
import { describeEntry, describeIfPresent, makeDirectories, requireDirectory } from "./entries.ts";
import { moveEntry } from "./move.ts";
import { Watcher } from "./watcher.ts";

export const filesystemService: Record<string, Method> = {
  Stat: {
    unary: (message, caller) => ({
      entry: describeEntry(caller.resolve(message.text("path")), caller.accounts),
    }),
  },
  MakeDir: {
    unary(message, caller) {
      const path = requiredPath(message, "path", caller);
      if (!makeDirectories(path, caller.otherUser)) {
        throw new Failure("already_exists", `directory '${path}' already exists`);
      }
      return { entry: describeEntry(path, caller.accounts) };
    },
  },
  Move: { unary: move },
  Remove: {
    async unary(message, caller) {
      const path = requiredPath(message, "path", caller);
      if (path === "/") throw invalid("the root directory cannot be removed");
      await rm(path, { recursive: true, force: true });
      return {};
    },
  },
  ListDir: { unary: list },
  WatchDir: { stream: watch },
  CreateWatcher: { unary: (message, caller) => ({ watcherId: openWatcher(message, caller).id }) },
  GetWatcherEvents: {
    unary: (message, caller) => ({ events: findWatcher(message, caller).take() }),
  },
  RemoveWatcher: {
    unary(message, caller) {
      removeWatcher(findWatcher(message, caller), caller);
      return {};
    },
  },
};

/** An empty path would mean the working directory, which nobody means to move or remove. */
function requiredPath(message: Message, field: string, caller: RequestUser): string {
  const path = message.text(field);
  if (!path) throw invalid(`${field} is required`);
  return caller.resolve(path);
}

async function move(message: Message, caller: RequestUser) {
  const source = requiredPath(message, "source", caller);
  const destination = requiredPath(message, "destination", caller);
  // A missing source must fail before any directory is made for it.
  lstatSync(source);
  makeDirectories(dirname(destination), caller.otherUser);
  await moveEntry(source, destination);
  return { entry: describeEntry(destination, caller.accounts) };
}

async function list(message: Message, caller: RequestUser) {
  const root = caller.resolve(message.text("path"));
  requireDirectory(root);
  const entries: object[] = [];

  async function visit(directory: string, depth: number): Promise<void> {
    const found = await readdir(directory, { withFileTypes: true }).catch((error) => {
      if (directory !== root && hasErrno(error, "ENOENT", "EACCES")) return [];
      throw error;
    });
    for (const child of found.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (entries.length >= LIMITS.listedEntries) throw tooMany("entries", LIMITS.listedEntries);
      const path = join(directory, child.name);
      const entry = describeIfPresent(path, caller.accounts);
      if (entry) entries.push(entry);
      if (depth > 1 && child.isDirectory()) await visit(path, depth - 1);
    }
  }

  await visit(root, message.count("depth"));
  return { entries };
}

function watch(message: Message, caller: RequestUser, stream: EventStream): void {
  const watcher = openWatcher(message, caller);
  stream.onClose(() => removeWatcher(watcher, caller));
  stream.begin({ start: {} }, { keepalive: {} });
  watcher.deliverTo({
    send(events) {
      for (const filesystem of events) stream.send(frame({ filesystem }));
      return stream.hasRoom();
    },
    fail: (failure) => stream.end(failure),
  });
}

function openWatcher(message: Message, caller: RequestUser): Watcher {
  const { watchers } = caller.session;
  if (watchers.size >= LIMITS.watchers) throw tooMany("watchers", LIMITS.watchers);
  const watcher = new Watcher({
    root: caller.resolve(message.text("path")),
    recursive: message.flag("recursive"),
    allowNetworkMounts: message.flag("allowNetworkMounts"),
    describe: message.flag("includeEntry")
      ? (path) => describeIfPresent(path, caller.accounts)
      : undefined,
  });
  watchers.set(watcher.id, watcher);
  return watcher;
}

function findWatcher(message: Message, { session }: RequestUser): Watcher {
  const id = message.text("watcherId");
  const watcher = session.watchers.get(id);
  if (!watcher) throw new Failure("not_found", `watcher with id ${id} not found`);
  return watcher;
}

function removeWatcher(watcher: Watcher, { session }: RequestUser): void {
  watcher.close();
  session.watchers.delete(watcher.id);
}
