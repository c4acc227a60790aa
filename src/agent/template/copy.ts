// A COPY step, by Docker's rules. The archive holds what the source matched in the build context.

import {
  chmodSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  statSync,
} from "node:fs";
import { basename, dirname, join, normalize } from "node:path";
import { extract } from "tar";
import { messageOf } from "../../lib/errors.ts";
import { makeDirectories } from "../files/entries.ts";
import { moveEntry } from "../files/move.ts";
import { invalid } from "../protocol/failure.ts";
import type { RequestUser } from "../session.ts";

interface Attributes {
  readonly owner: { readonly uid: number; readonly gid: number } | undefined;
  readonly mode: number | undefined;
}

export async function copyStep(
  [source = "", destination = "", owner = "", mode = ""]: readonly string[],
  archive: AsyncIterable<Uint8Array>,
  caller: RequestUser,
): Promise<void> {
  if (!/^[0-7]{0,5}$/.test(mode)) throw invalid(`the mode ${mode} is not octal`);
  const attributes = {
    owner: ownerOf(owner, caller),
    mode: mode ? Number.parseInt(mode, 8) : undefined,
  };
  const tree = mkdtempSync("/tmp/.davit-copy-");
  try {
    // It is unpacked in the sandbox of whoever sent it, so its links may point anywhere.
    const exactly = { preservePaths: true, preserveOwner: false, chmod: true, processUmask: 0 };
    await extract({ input: archive, cwd: tree, strict: true, ...exactly }).catch((error) => {
      throw invalid(`the uploaded files cannot be unpacked: ${messageOf(error)}`);
    });
    const matches = matchesOf(source, tree);
    if (matches.length === 0) throw invalid(`no uploaded file matches ${source}`);
    const target = caller.resolve(destination);
    const isFolder = /(^|\/)\.?$/.test(destination) || matches.length > 1 || isDirectory(target);
    for (const match of matches) {
      const to =
        isFolder && !lstatSync(match).isDirectory() ? join(target, basename(match)) : target;
      makeDirectories(dirname(to), attributes.owner);
      await place(match, to, attributes);
    }
  } finally {
    rmSync(tree, { recursive: true, force: true });
  }
}

function matchesOf(source: string, tree: string): string[] {
  const pattern = normalize(`/${source}`).slice(1).replace(/\/$/, "");
  // A name such as `[id].tsx` means itself before it means a pattern.
  if (lstatSync(join(tree, pattern), { throwIfNoEntry: false })) return [join(tree, pattern)];
  const found = new Set(new Bun.Glob(pattern).scanSync({ cwd: tree, dot: true, onlyFiles: false }));
  return [...found]
    .filter((it) => !found.has(dirname(it)))
    .sort()
    .map((it) => join(tree, it));
}

/** A folder that is there already keeps its owner, its mode and what else it holds. */
async function place(from: string, to: string, attributes: Attributes): Promise<void> {
  const stats = lstatSync(from);
  const isMerged = stats.isDirectory() && isDirectory(to);
  if (stats.isDirectory()) {
    if (!isMerged) mkdirSync(to);
    for (const name of readdirSync(from)) await place(join(from, name), join(to, name), attributes);
  } else await moveEntry(from, to);
  if (isMerged) return;
  if (attributes.owner) lchownSync(to, attributes.owner.uid, attributes.owner.gid);
  if (!stats.isSymbolicLink()) chmodSync(to, attributes.mode ?? stats.mode);
}

function isDirectory(path: string): boolean {
  return !!statSync(path, { throwIfNoEntry: false })?.isDirectory();
}

function ownerOf(asked: string, { accounts, otherUser }: RequestUser): Attributes["owner"] {
  if (!asked) return otherUser;
  const [user = "", group] = asked.split(":");
  const account = /^\d+$/.test(user)
    ? { uid: Number(user), gid: Number(user) }
    : accounts.choose(user);
  return { uid: account.uid, gid: group ? accounts.groupId(group) : account.gid };
}
