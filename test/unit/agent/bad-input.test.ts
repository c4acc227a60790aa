import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import {
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Sandbox } from "e2b";
import { LIMITS } from "../../../src/agent/limits.ts";
import { startAgent, until } from "./running-agent.ts";

setDefaultTimeout(60_000);

const folder = mkdtempSync(join(tmpdir(), "davit-agent-"));
const kept = join(folder, "kept");
let agent: Awaited<ReturnType<typeof startAgent>>;
let sandbox: Sandbox;

beforeAll(async () => {
  writeFileSync(kept, "kept");
  Bun.spawnSync(["mkfifo", join(folder, "fifo")]);
  agent = await startAgent();
  sandbox = await agent.init({
    defaultWorkdir: folder,
    defaultUser: process.getuid() === 0 ? "root" : "",
  });
});
afterAll(async () => {
  await agent[Symbol.asyncDispose]();
  rmSync(folder, { recursive: true });
});

function hasOpen(name) {
  const fds = `/proc/${agent.child.pid}/fd`;
  return readdirSync(fds).some((fd) => {
    try {
      return readlinkSync(join(fds, fd)).endsWith(name);
    } catch {
      return false;
    }
  });
}

test.each([
  ["process.Process/List", "{", 400, "not valid JSON"],
  ["process.Process/SendSignal", { process: { pid: "x" } }, 400, "process.pid must be"],
  ["process.Process/SendSignal", { process: { pid: 1 }, signal: 9 }, 404, "not found"],
  ["process.Process/StreamInput", {}, 501, "does not serve"],
  ["process.Process/Start", {}, 415, "application/connect+json"],
  ["filesystem.Filesystem/Remove", {}, 400, "path is required"],
  ["filesystem.Filesystem/Stat", { path: "x".repeat(LIMITS.pathBytes + 1) }, 413, "the path"],
  ["filesystem.Filesystem/ListDir", { path: "kept" }, 400, "not a directory"],
  ["filesystem.Filesystem/MakeDir", { path: "kept/below" }, 400, "not a directory"],
  ["filesystem.Filesystem/Move", { source: "absent", destination: "made/b" }, 404, "absent"],
  ["filesystem.Filesystem/Stat", " ".repeat(LIMITS.messageBytes + 1), 413, "the body"],
])("%s refuses bad message %#", async (method, message, status, cause) => {
  const response = await agent.rpc(`/${method}`, message);
  expect([response.status, (await response.json()).message]).toEqual([
    status,
    expect.stringContaining(cause),
  ]);
  expect(existsSync(join(folder, "made"))).toBe(false);
});

const form = { "content-type": "multipart/form-data; boundary=edge" };
const part = '--edge\r\ncontent-disposition: form-data; name="file"; filename="x"\r\n\r\ndata';

test.each([
  ["", {}, "x", 400],
  [".", {}, "x", 400],
  ["fifo", {}, "x", 400],
  ["kept", { "content-encoding": "gzip" }, "not gzip", 400],
  ["kept", { "content-encoding": "br" }, "x", 415],
  ["kept", { "x-metadata-big": "x".repeat(LIMITS.metadataBytes) }, "x", 413],
  ["kept", { "content-type": "multipart/form-data" }, "x", 400],
  ["kept", form, "no form", 400],
  ["cut", form, part, 400],
  ["twice", form, `${part}\r\n${part}\r\n--edge--\r\n`, 400],
])("bad upload %# to '%s' is refused, and costs no file", async (path, headers, body, code) => {
  const response = await agent.request(`/files?path=${path}`, { method: "POST", headers, body });
  expect(await response.json()).toEqual({ code, message: expect.any(String) });
  expect(readFileSync(kept, "utf8")).toBe("kept");
});

test.each([
  ["octet-stream", {}],
  ["multipart", form],
])("an upload as %s that its client gives up on leaves no file open", async (name, headers) => {
  const client = new AbortController();
  const body = new ReadableStream({
    start: (stream) => stream.enqueue(Buffer.from(part.padEnd(1e5))),
  });
  const sent = agent
    .request(`/files?path=${name}`, { method: "POST", headers, body, signal: client.signal })
    .catch(() => {});
  await until(() => hasOpen(name));
  client.abort();
  await sent;
  await until(() => !hasOpen(name));
  expect(await sandbox.isRunning()).toBe(true);
});

test("an upload takes many files, up to its limit", async () => {
  const body = `${`${part}\r\n`.repeat(LIMITS.filesPerUpload + 1)}--edge--\r\n`;
  const response = await agent.request("/files", { method: "POST", headers: form, body });
  expect((await response.json()).message).toContain("too many files");
});

test("only regular files are downloaded", async () => {
  for (const path of ["", ".", "fifo", "/dev/zero"]) {
    expect((await agent.request(`/files?path=${path}`)).status).toBe(400);
  }
});

test("input that a process does not read is bounded", async () => {
  const { pid } = await sandbox.commands.run("sleep 300", { background: true, stdin: true });
  const third = Buffer.alloc(LIMITS.pendingInputBytes / 3 + 1000).toString("base64");
  const sends = [1, 2, 3].map(() =>
    agent.rpc("/process.Process/SendInput", { process: { pid }, input: { stdin: third } }),
  );
  expect((await Promise.race(sends)).status).toBe(429);
  await sandbox.commands.kill(pid);
  expect((await Promise.all(sends)).map(({ status }) => status).sort()).toEqual([400, 400, 429]);
});

test("a watcher that nobody polls fails rather than grow", async () => {
  await sandbox.files.makeDir("busy");
  const watcher = await (
    await agent.rpc("/filesystem.Filesystem/CreateWatcher", { path: "busy" })
  ).json();
  await sandbox.commands.run(
    `for n in $(seq ${LIMITS.unreadWatchEvents}); do echo >> busy/a; echo >> busy/b; done`,
  );
  await until(() => !hasOpen("inotify"));
  const poll = () => agent.rpc("/filesystem.Filesystem/GetWatcherEvents", watcher);
  expect((await (await poll()).json()).events.length).toBe(LIMITS.unreadWatchEvents);
  expect((await poll()).status).toBe(429);
});
