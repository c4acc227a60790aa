// The unmodified npm code-interpreter SDK, against IPython in a Pod.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { Sandbox } from "@e2b/code-interpreter";
import { outputOf } from "../support/sandbox-rig.ts";
import { startPythonRig } from "./rig.ts";

let rig;
let sandbox;
beforeAll(async () => {
  rig = await startPythonRig();
  sandbox = await Sandbox.create({
    ...rig.connection,
    timeoutMs: 900_000,
    envs: { GREETING: "hi" },
  });
});
afterAll(() => rig.stop());

const textOf = async (code, options = {}) => (await sandbox.runCode(code, options)).text;

test("cells share state, and give their output, result and error", async () => {
  const stdout = [];
  const onStdout = ({ line }) => void stdout.push(line);
  const first = await sandbox.runCode(
    "import os, sys\nx = 2\nprint('é')\nprint('e', file=sys.stderr)\n!echo shell\nx * 21",
    { onStdout },
  );
  expect([first.text, stdout.join(""), first.logs.stderr.join("")]).toEqual([
    "42",
    "é\nshell\n",
    "e\n",
  ]);
  const { error, executionCount } = await sandbox.runCode("x / 0");
  expect(error).toMatchObject({
    name: "ZeroDivisionError",
    value: "division by zero",
    traceback: expect.stringContaining("x / 0"),
  });
  expect(executionCount).toBe(first.executionCount + 1);
  const greeting = "os.environ['GREETING']";
  expect([await textOf(greeting, { envs: { GREETING: "once" } }), await textOf(greeting)]).toEqual([
    "once",
    "hi",
  ]);
});

test("tables, JSON and charts are rich results", async () => {
  const table = await sandbox.runCode("import pandas\npandas.DataFrame({'a': [1.5, None]})");
  expect(table.results).toMatchObject([
    { data: { a: [1.5, null] }, html: expect.stringContaining("<table") },
  ]);
  expect((await sandbox.runCode("{'a': [1]}")).results[0].json).toEqual({ a: [1] });
  const plot = await sandbox.runCode(
    "import matplotlib.pyplot as plt\nplt.bar(['a', 'b'], [1, 2])\nplt.title('T')\nplt.show()",
  );
  expect(plot.results).toMatchObject([
    { png: expect.stringMatching(/^iVBOR/), chart: { type: "bar", title: "T" } },
  ]);
});

test("contexts are separate, and can be restarted and removed", async () => {
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  expect(await textOf("import os; own = 1; os.getcwd()", { context })).toBe("/tmp");
  expect((await sandbox.runCode("own")).error.name).toBe("NameError");
  await sandbox.restartCodeContext(context);
  expect((await sandbox.runCode("own", { context })).error.name).toBe("NameError");
  expect(await sandbox.listCodeContexts()).toContainEqual(context);
  await sandbox.removeCodeContext(context);
  expect(await sandbox.listCodeContexts()).not.toContainEqual(context);
});

test("a cell that times out is interrupted with its state kept, and a dead kernel is replaced", async () => {
  await sandbox.runCode("kept = 1");
  await expect(sandbox.runCode("while True: pass", { timeoutMs: 500 })).rejects.toThrow(
    /timed out/i,
  );
  expect(await textOf("kept")).toBe("1");
  expect((await sandbox.runCode("import os; os._exit(3)")).error.name).toBe("KernelDied");
  expect(await textOf("1 + 1")).toBe("2");
});

test("other languages run in their Jupyter kernels, and what is missing is named", async () => {
  await sandbox.runCode("word=kept", { language: "bash" });
  expect(
    (await sandbox.runCode("echo $word", { language: "bash" })).logs.stdout.join("").trim(),
  ).toBe("kept");
  await expect(sandbox.runCode("1", { language: "r" })).rejects.toThrow("IRkernel");
  await rig.pool("bare");
  const bare = await Sandbox.create("bare", rig.connection);
  await expect(bare.runCode("1")).rejects.toThrow("install python3");
});

test("state outlives a pause, and no code runs without the sandbox's token", async () => {
  await sandbox.runCode("frozen = 'kept'");
  await sandbox.pause();
  await sandbox.connect();
  expect(await textOf("frozen")).toBe("kept");
  const headers = { "e2b-sandbox-id": sandbox.sandboxId, "e2b-sandbox-port": "49999" };
  const reply = await fetch(`${rig.connection.sandboxUrl}/execute`, {
    method: "POST",
    headers,
    body: '{"code":"1"}',
  });
  expect(reply.status).toBe(401);
});

test("the image has git, curl, and sudo for its user", async () => {
  const script = "git init -q repo && curl -s file:///dev/null && sudo id -un";
  expect(await outputOf(sandbox, script, { user: "user" })).toBe("root\n");
});

test("an image that brings its own server keeps the port, and is sent the sandbox's token", async () => {
  const server = `
from http.server import *
class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200); self.end_headers()
        self.wfile.write(b'{"type":"stdout","text":"%s"}\\n' % self.headers["x-access-token"].encode())
HTTPServer(("", 49999), Echo).serve_forever()`;
  const main = {
    name: "main",
    image: "localhost/python:3",
    command: ["python", "-c", server],
    ports: [{ containerPort: 49999 }],
    readinessProbe: { tcpSocket: { port: 49999 }, periodSeconds: 1, timeoutSeconds: 30 },
  };
  await rig.pool("own", { template: { spec: { containers: [main] } } });
  const own = await Sandbox.create("own", rig.connection);
  expect((await own.runCode("1")).logs.stdout).toEqual([own.envdAccessToken]);
});
