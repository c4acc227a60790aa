// Saving and restoring a tree, in process, with an independent manifest as the judge.

import { afterAll, expect, test } from "bun:test";
import { closeSync, mkdtempSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { $ } from "bun";
import * as fc from "fast-check";
import { indexFolders } from "../../../src/agent/snapshot/changes.ts";
import { parseMounts } from "../../../src/agent/snapshot/layout.ts";
import { restore } from "../../../src/agent/snapshot/restore.ts";
import { save } from "../../../src/agent/snapshot/save.ts";
import { eventually } from "../../support/eventually.ts";

const work = mkdtempSync(join(tmpdir(), "davit-snapshot-"));
const [root, file] = [join(work, "root"), join(work, "snapshot")];
const wipe = (path) => $`sh -c 'chmod -R u+rwx "$0" 2>/dev/null; rm -rf "$0"' ${path}`;
afterAll(async () => void (await wipe(work)));

const sh = (script) => $`bash -ec ${script}`.cwd(root).quiet();
const manifest = () => $`.tools/python/bin/python -S test/fixtures/manifest.py ${root}`.text();

const IMAGE = `mkdir -p usr/lib/deep/er etc opt/app gone mnt/volume
  head -c 300000 /dev/urandom > usr/lib/deep/er/large
  for f in etc/a etc/b opt/app/main gone/x mnt/volume/theirs; do echo $f > $f; done
  find . -exec touch -d @1000000000 {} +`;

/** Unpacks the image afresh, and returns once a change would get a later ctime. */
async function freshLayout(more = {}) {
  await wipe(root);
  await $`test -d ${work}/image || (mkdir ${work}/image && cd ${work}/image && bash -ec ${IMAGE})`;
  await $`cp -a ${work}/image ${root}`;
  const since = Date.now() + 1;
  await eventually(() => Date.now() > since + 20, { everyMs: 5 });
  return {
    root,
    mounts: [`${root}/mnt/volume`],
    scratch: [],
    since,
    marksAncestors: false,
    ...more,
  };
}

function withFile(flags, use) {
  const fd = openSync(file, flags);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

const saveTree = (layout, more = {}) =>
  withFile("w", (fd) => save({ layout, index: [], settings: {}, maxEntries: 1000, ...more }, fd));
const restoreTree = (layout) => withFile("r", (fd) => restore(layout, fd));

async function expectRoundTrip(script) {
  const layout = await freshLayout();
  const index = indexFolders(layout);
  await sh(script);
  const before = await manifest();
  saveTree(layout, { index });
  expect(await manifest()).toBe(before);
  restoreTree(await freshLayout());
  expect(await manifest()).toBe(before);
}

test("every kind of entry and change comes back exactly", () =>
  expectRoundTrip(String.raw`
    echo more >> etc/a; rm etc/b; mkdir etc/b; rm -r gone; echo now a file > gone
    mkdir -p new/$'\xff\xfe' new/shut; echo bytes > new/$'\xff\xfe/a\nb \xc3'
    head -c 3000000 /dev/urandom > new/large; ln new/large new/again; ln opt/app/main new/main
    ln -s $'/nowhere/\xff' new/dangling; mkfifo new/pipe; : > new/empty
    truncate -s 1G new/sparse; echo x | dd of=new/sparse bs=1 seek=500000000 conv=notrunc
    python3 -c 'import os; os.setxattr("new/empty", b"user.\xff", bytes(range(256))); os.setxattr("new", "user.a", b"")'
    [ $UID != 0 ] || chown -h 12:34 new/large new/dangling
    chmod 6751 new/large; chmod 1777 new; echo in > new/shut/in; chmod 500 new/shut
    touch -d '1969-01-01 00:00:00.123456789' new/empty; touch -h -d @5.5 new/dangling`));

test("a renamed folder of the image keeps what it holds", () =>
  expectRoundTrip("mv usr/lib opt/moved; mv opt/app usr/lib"));

test("any series of changes comes back", async () => {
  const path = fc.constantFrom(
    "etc",
    "etc/a",
    "opt",
    "opt/app",
    "usr/lib",
    "usr/lib/deep",
    "n",
    "etc/n",
  );
  const verb = fc.constantFrom(
    "mv -T",
    "cp -aT",
    "ln -T",
    "ln -sT",
    "rm -rf",
    "mkdir -p",
    "touch",
    "chmod 750",
  );
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(verb, path, path), { maxLength: 12, size: "max" }),
      (steps) => expectRoundTrip(steps.map((words) => `${words.join(" ")} || true`).join("\n")),
    ),
    { seed: 1, numRuns: 8 },
  );
}, 120_000);

test("with an index, what is unchanged is not saved, and without one nothing is lost", async () => {
  const layout = await freshLayout();
  const index = indexFolders(layout);
  await sh("touch a usr/b");
  saveTree(layout, { index });
  expect(readFileSync(file).length).toBeLessThan(1000);
  saveTree(layout);
  expect(readFileSync(file).length).toBeGreaterThan(300_000);
});

test("other volumes are neither saved nor written to, and scratch volumes are saved whole", async () => {
  const scratch = [`${root}/mnt/volume`];
  const layout = await freshLayout();
  await sh("echo mine > mnt/volume/mine; touch mnt");
  saveTree(layout);
  restoreTree(await freshLayout());
  expect(await sh("ls mnt/volume").text()).toBe("theirs\n");

  await sh("mv mnt/volume/theirs mnt/volume/mine");
  saveTree({ ...layout, scratch });
  const next = await freshLayout();
  expect(() => restoreTree(next)).toThrow("now mounts a volume");
  expect(await sh("ls mnt/volume").text()).toBe("theirs\n");
  restoreTree(await freshLayout({ scratch }));
  expect(await sh("ls mnt/volume").text()).toBe("mine\n");
});

test("a snapshot that is cut short or has a changed byte is refused", async () => {
  const layout = await freshLayout();
  await sh("head -c 2500000 /dev/urandom > a");
  saveTree(layout);
  const whole = readFileSync(file);
  const afterFirstFrame = 22 + whole.readUInt32BE(14);
  const places = [0, 14, 18, afterFirstFrame, 1_500_000, whole.length - 1];
  for (const at of places) {
    for (const damaged of [whole.subarray(0, at), whole.with(at, whole[at] ^ 1)]) {
      writeFileSync(file, damaged);
      expect(() => restoreTree(layout)).toThrow("damaged");
    }
  }
});

test("the limit on entries is named, and the sandbox's variables come back", async () => {
  const layout = await freshLayout();
  await sh("touch a b c");
  expect(() => saveTree(layout, { maxEntries: 3 })).toThrow("limit of 3");
  const settings = { envVars: { A: "é\n" } };
  saveTree(layout, { settings });
  expect(restoreTree(layout)).toEqual(settings);
});

test("mount points are read with their escapes", () => {
  const line = String.raw`36 35 98:0 /x /my\040disk rw master:1 - overlay overlay rw,redirect_dir=on`;
  expect(parseMounts(`${line}\n`)).toEqual([
    { path: "/my disk", type: "overlay", options: "rw,redirect_dir=on" },
  ]);
});
