// What version 1 stored must open in every later davit. Never write the fixture again.

import { expect, test } from "bun:test";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SnapshotReader } from "../../../../src/agent/snapshot/format.ts";
import { Signer } from "../../../../src/sandbox/store/signer.ts";
import { SnapshotRecords } from "../../../../src/sandbox/store/snapshots.ts";
import stored from "../../../fixtures/snapshot-1.json";

test("a stream of version 1 is read", () => {
  const folder = mkdtempSync(join(tmpdir(), "davit-format-"));
  writeFileSync(join(folder, "in"), Buffer.from(stored.stream, "base64"));
  const fds = [openSync(join(folder, "in"), "r"), openSync(join(folder, "out"), "w")];
  const reader = new SnapshotReader(fds[0]);
  expect(reader.record()).toEqual({ type: "settings", settings: { envVars: { A: "b" } } });
  const file = reader.record();
  expect(file).toMatchObject({ type: "file", path: "/\xff", mtime: [5, 6], size: 9 });
  reader.copyTo(fds[1], file.extents[0]);
  expect([readFileSync(join(folder, "out"), "utf8"), reader.record()]).toEqual([
    "hello",
    { type: "end" },
  ]);
  fds.forEach(closeSync);
  rmSync(folder, { recursive: true });
});

test("a record of version 1 is a paused sandbox, with its first Pod's tokens", () => {
  const signer = new Signer(new Map([["v1", Buffer.alloc(32, 1)]]));
  const informer = { index: () => () => [stored.record], subscribe() {} };
  const [{ sandbox }] = new SnapshotRecords(informer, { signer, on() {} }).pausesOf("id");
  const first = { id: "id", namespace: "team", uid: "first", access: "public" };
  expect(sandbox).toMatchObject({
    state: "paused",
    metadata: { a: "b" },
    tokens: signer.verify(first, signer.mac(first)),
  });
});
