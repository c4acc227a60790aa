// test/fixtures/valkey/backup-1 is an object store with one backup in format 1. It never changes.

import { afterEach, beforeEach, expect, test } from "bun:test";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FolderStore } from "../../../../src/objects/folder.ts";
import { StoredBackup } from "../../../../src/valkey/backup/stored.ts";
import { Loader } from "../../../../src/valkey/rdb/loader.ts";
import { readRdb } from "../../../../src/valkey/rdb/reader.ts";
import { parseRanges, SlotSet } from "../../../../src/valkey/slots/slot-set.ts";
import { ROOT } from "../../../support/command.ts";
import { contentsOf, fillWithEveryType } from "../../../support/valkey-data.ts";
import { startServer } from "../local-server.ts";

const FIXTURE = join(ROOT, "test/fixtures/valkey/backup-1");
const REF = { namespace: "shop", name: "pinned" };
const MANIFEST = "valkey/shop/pinned/manifest.json";
const { signal } = new AbortController();

let root;
let backup;
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), "davit-backup-"));
  cpSync(FIXTURE, root, { recursive: true });
  backup = new StoredBackup(new FolderStore(root), REF);
});
afterEach(() => rmSync(root, { recursive: true }));

const keysIn = async (folder) =>
  (await Array.fromAsync(new FolderStore(folder).list("valkey/"))).map(({ key }) => key).sort();
const edit = (key, change) =>
  writeFileSync(join(root, key), change(readFileSync(join(root, key), "latin1")), "latin1");

test("a backup in format 1 is restored", async () => {
  await using expected = await startServer("enable-debug-command yes");
  await using to = await startServer("enable-debug-command yes");
  await fillWithEveryType([expected.connection]);
  const manifest = await backup.requireManifest();
  using loader = await Loader.open([{ pod: "to", address: to.address }], signal);
  for (const [i, { slots }] of manifest.shards.entries()) {
    const batches = readRdb(backup.readShard(manifest, i), { verify: true });
    await loader.load(batches, SlotSet.of(parseRanges(slots)));
  }
  expect(await contentsOf([to.connection])).toEqual(await contentsOf([expected.connection]));
});

test("the same data is still stored as the same bytes", async () => {
  const pinned = new StoredBackup(new FolderStore(FIXTURE), REF);
  const manifest = await pinned.requireManifest();
  await backup.delete(manifest.id);
  expect(await keysIn(root)).toEqual([]);
  const shards = [];
  for (const [i, shard] of manifest.shards.entries())
    shards.push({
      ...shard,
      ...(await backup.writeShard(manifest.id, i, pinned.readShard(manifest, i))),
    });
  await backup.seal({ ...manifest, shards });
  expect(await keysIn(root)).toEqual(await keysIn(FIXTURE));
  const parsed = (folder) => Bun.file(join(folder, MANIFEST)).json();
  expect(await parsed(root)).toEqual(await parsed(FIXTURE));
});

test("a part that is damaged or missing is named, and none of it is used", async () => {
  const manifest = await backup.requireManifest();
  const part = `valkey/shop/pinned/${manifest.id}/1/000000`;
  edit(part, (text) => text.replace("value", "VALUE"));
  await backup.checkPresent(manifest);
  await expect(backup.readShard(manifest, 1).next()).rejects.toThrow(`${part} is damaged`);
  await expect(backup.verify(manifest, signal)).rejects.toThrow(`${part} is damaged`);
  rmSync(join(root, part));
  await expect(backup.checkPresent(manifest)).rejects.toThrow(`${part} is missing`);
});

test.each([
  ["is cut short", (text) => text.slice(0, 100), `${MANIFEST} is damaged`],
  ["has other slots", (text) => text.replace("0-8191", "0-8190"), `${MANIFEST} is damaged`],
  ["is in a later format", (text) => text.replace('"format": 1', '"format": 2'), "Upgrade davit"],
])("a manifest that %s is refused", async (_, change, message) => {
  edit(MANIFEST, change);
  await expect(backup.manifest()).rejects.toThrow(message);
});

test("another namespace does not find it, and another backup of its name cannot delete it", async () => {
  const other = new StoredBackup(new FolderStore(root), { ...REF, namespace: "other" });
  await expect(other.requireManifest()).rejects.toMatchObject({ reason: "BackupNotFound" });
  await backup.delete("0123");
  expect(await keysIn(root)).toEqual(await keysIn(FIXTURE));
});
