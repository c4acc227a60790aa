import { afterAll, expect, test } from "bun:test";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { FILL_SCRIPT, SEED_SCRIPT } from "../../../src/workloads/render/seed.ts";
import { run } from "../../support/command.ts";

const root = mkdtempSync(join(tmpdir(), "seed-"));
afterAll(() => rmSync(root, { recursive: true }));

function folderOf(files: Record<string, string>): string {
  const folder = mkdtempSync(join(root, "a $folder "));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  return folder;
}

const image = { a: "whole", ".hidden": "h", "sub dir/b": "b" };
const seeded = { ...image, ".davit-seeded": "" };

test.each([
  ["an empty volume is filled", {}, seeded],
  ["lost+found is not data", { "lost+found/x": "x" }, { ...seeded, "lost+found/x": "x" }],
  ["a copy cut short is redone", { ".davit-copying/a": "wh" }, seeded],
  [
    "a move cut short is finished",
    { a: "whole", ".davit-staged/.hidden": "h", ".davit-staged/sub dir/b": "b" },
    seeded,
  ],
  ["user data is left alone", { ".mine": "m" }, { ".mine": "m" }],
  [
    "user data beside a cut copy is left alone",
    { a: "mine", ".davit-copying/a": "wh" },
    { a: "mine" },
  ],
  ["a volume that its user emptied stays empty", { ".davit-seeded": "" }, { ".davit-seeded": "" }],
])("%s", async (_name, before, after) => {
  expect(await contentAfter(SEED_SCRIPT, before, folderOf(image))).toEqual(after);
});

const filled = Object.fromEntries(
  Object.entries(image).map(([path, text]) => [`data/${path}`, text]),
);

test.each([
  ["is filled while it is empty", { "lost+found/x": "x" }, { ...filled, "lost+found/x": "x" }],
  ["keeps its data", { "data/.mine": "m" }, { "data/.mine": "m" }],
  [
    "gets the rest of a move cut short",
    { "data/a": "whole", ".staged-db/.hidden": "h", ".staged-db/sub dir/b": "b" },
    filled,
  ],
])("a stack's volume %s", async (_name, before, after) => {
  expect(await contentAfter(FILL_SCRIPT, before, folderOf(image))).toEqual(after);
});

test("a stack's volume stays empty if the image has no such folder", async () => {
  expect(await contentAfter(FILL_SCRIPT, {}, join(root, "absent"))).toEqual({});
});

async function contentAfter(script: string, before: Record<string, string>, source: string) {
  const volume = folderOf(before);
  // Flushing this machine's disks is not what is tested, and can take long.
  const command = ["sh", "-c", `sync() { :; }\n${script}`, "seed", source, volume, "", "db"];
  expect(await run(command)).toMatchObject({ code: 0 });
  const paths = [...new Bun.Glob("**").scanSync({ cwd: volume, dot: true })];
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(volume, path), "utf8")]));
}
