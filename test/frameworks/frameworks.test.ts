// Outside programs as their registries give them, with scripted models.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import { folderOf, PYTHON, startPythonRig } from "./rig.ts";

let rig;
beforeAll(async () => {
  rig = await startPythonRig();
});
afterAll(() => rig.stop());

const python = (tools, script, ...args) =>
  rig.program(`${tools}/bin/python`, "-B", join(import.meta.dir, "python", script), ...args);
const DOCKERFILE =
  "FROM localhost/python:3\nWORKDIR /task\nCOPY answer .\nRUN rev answer > reversed\n";

test("the PyPI SDKs build templates and run code", async () => {
  expect(await python("frameworks", "sdks.py")).toBe("11 ran\n");
});

test("OpenAI Agents runs a command, and finds its files after a pause", async () => {
  expect(JSON.parse(await python("openai-agents", "openai_sandbox.py", PYTHON))).toEqual({
    toolOutput: expect.stringContaining("42"),
    resumed: "42\n",
    isSameSandbox: true,
  });
});

test("smolagents runs its steps in the code interpreter", async () => {
  expect(await python("frameworks", "smol_executor.py")).toMatch(new RegExp(`42 on ${PYTHON}-`));
});

test("Inspect builds a task's Dockerfile, and scores what the model's tool finds", async () => {
  const task = folderOf({ Dockerfile: DOCKERFILE, answer: "tivad\n" });
  expect(await python("frameworks", "inspect_task.py", task)).toEndWith("success 1.0\n");
});

test("the E2B CLI builds, lists and deletes a template, and runs a sandbox of it", async () => {
  const e2b = async (...args) =>
    Bun.stripANSI(await rig.program("e2b-cli/node_modules/.bin/e2b", ...args));
  await e2b(
    "template",
    "create",
    "from-cli",
    "--path",
    folderOf({ Dockerfile: DOCKERFILE, answer: "ilc\n" }),
  );
  expect(await e2b("template", "list")).toContain("from-cli");
  const id = (await e2b("sandbox", "create", "from-cli", "--detach")).trim();
  expect(await e2b("sandbox", "exec", id, "cat", "reversed")).toBe("cli\n");
  expect(await e2b("sandbox", "list")).toContain(id);
  expect(await e2b("sandbox", "info", id)).toContain("running");
  expect(await e2b("sandbox", "logs", id)).toMatch(/command \d+ ended/i);
  expect(await e2b("sandbox", "metrics", id)).toContain("CPU");
  await e2b("sandbox", "kill", id);
  await e2b("template", "delete", "from-cli", "--yes");
  expect(await e2b("template", "list")).not.toContain("from-cli");
});
