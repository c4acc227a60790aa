import { afterAll, expect, setDefaultTimeout, test } from "bun:test";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { frame } from "../../../src/agent/protocol/event-stream.ts";
import { megabytes, startAgent, TOKEN, until } from "./running-agent.ts";

setDefaultTimeout(120_000);

const folder = mkdtempSync(join(tmpdir(), "davit-agent-"));
afterAll(() => rmSync(folder, { recursive: true }));

/** Starts a process from a connection that reads nothing until it is resumed. */
function startUnread(agent, message, headers = "") {
  const body = frame(message);
  const socket = connect(agent.port, "127.0.0.1").pause();
  socket.write(
    `POST /process.Process/Start HTTP/1.1\r\nhost: agent\r\nx-access-token: ${TOKEN}\r\n${headers}` +
      `content-type: application/connect+json\r\ncontent-length: ${body.length}\r\n\r\n`,
  );
  socket.write(body);
  return socket;
}

test.each([
  ["pipe", {}],
  ["terminal", { pty: { size: { cols: 80, rows: 24 } } }],
])(
  "a flood to a %s waits for its reader, and runs on once the reader has gone",
  async (_, wiring) => {
    await using agent = await startAgent();
    const sandbox = await agent.init();
    const socket = startUnread(agent, { process: { cmd: "cat", args: ["/dev/zero"] }, ...wiring });
    const { pid } = await until(async () => (await sandbox.commands.list())[0]);
    const written = () => Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))[1]);
    const stalled = () =>
      until(async () => {
        const before = written();
        await Bun.sleep(300);
        return written() === before && before;
      });

    const first = await stalled();
    expect(first).toBeLessThan(32e6);
    socket.resume();
    await until(() => written() > first + 20e6);
    socket.pause();
    const second = await stalled();
    socket.destroy();
    await until(() => written() > second + 40e6);
    expect(megabytes(agent.child.pid, "status", ["VmHWM"])).toBeLessThan(200);
  },
);

test("a quiet stream gets keepalives, and its process is found by tag", async () => {
  await using agent = await startAgent();
  await agent.init();
  const socket = startUnread(
    agent,
    { process: { cmd: "sleep", args: ["300"] }, tag: "nap" },
    "keepalive-ping-interval: 1\r\n",
  );
  let received = "";
  socket.on("data", (chunk) => {
    received += chunk;
  });
  socket.resume();
  await until(() => received.includes('{"keepalive":{}}'));
  await agent.rpc("/process.Process/SendSignal", {
    process: { tag: "nap" },
    signal: "SIGNAL_SIGTERM",
  });
  await until(() => received.includes("signal: terminated"));
  socket.destroy();
});

test("commands get no descriptor of the agent's, and leave none behind", async () => {
  await using agent = await startAgent();
  const { commands } = await agent.init();
  const open = () => readdirSync(`/proc/${agent.child.pid}/fd`).length;
  expect((await commands.run("ls /proc/$$/fd; true")).stdout).toBe("0\n1\n2\n");
  const before = open();
  for (let round = 0; round < 12; round++) {
    await commands.run("true", { stdin: true });
    await expect(commands.run("x".repeat(200_000))).rejects.toThrow("Argument list too long");
  }
  await until(() => open() < before + 10);
});

test.each([
  ["octet-stream", "application/octet-stream", "", ""],
  [
    "multipart",
    "multipart/form-data; boundary=edge",
    '--edge\r\ncontent-disposition: form-data; name="file"; filename="x"\r\n\r\n',
    "\r\n--edge--\r\n",
  ],
])("1 GB goes in as %s and out again with flat memory", async (_, type, head, tail) => {
  await using agent = await startAgent();
  await agent.init();
  const path = join(folder, "large");
  const block = Buffer.alloc(1e6, "davit");
  async function* body() {
    yield Buffer.from(head);
    for (let count = 0; count < 1000; count++) yield block;
    yield Buffer.from(tail);
  }
  const uploaded = await agent.request(`/files?path=${path}`, {
    method: "POST",
    body: body(),
    headers: { "content-type": type },
  });
  expect([uploaded.status, statSync(path).size]).toEqual([200, 1e9]);

  let size = 0;
  for await (const chunk of (await agent.request(`/files?path=${path}`)).body) size += chunk.length;
  expect(size).toBe(1e9);
  expect(megabytes(agent.child.pid, "status", ["VmHWM"])).toBeLessThan(200);

  const range = await agent.request(`/files?path=${path}`, { headers: { range: "bytes=1-3" } });
  expect([range.status, await range.text()]).toEqual([206, "avi"]);
  rmSync(path);
});
