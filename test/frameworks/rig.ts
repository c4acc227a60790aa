// The example pool for the code interpreter, and outside programs that run against it.

import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { kubectl, STATE } from "../support/cluster.ts";
import { run } from "../support/command.ts";
import { startRig } from "../support/sandbox-rig.ts";

export const PYTHON = "code-interpreter-v1";

export async function startPythonRig(config = {}) {
  const rig = await startRig("a folder", config);
  await kubectl(["apply", "-n", rig.namespace, "-f", "examples/code-interpreter.yaml"]);
  return {
    ...rig,
    /** Its standard output. The program gets a home of its own, and calls no outside service. */
    async program(tool, ...args) {
      const env = { ...rig.env, HOME: folderOf({}), NO_UPDATE_NOTIFIER: "1", HF_HUB_OFFLINE: "1" };
      const { code, stdout, stderr } = await run([resolve(".tools", tool), ...args], { env });
      if (code !== 0) throw new Error(`${args} ended with ${code}\n${stdout}\n${stderr}`);
      return stdout;
    },
  };
}

export function folderOf(files) {
  const folder = mkdtempSync(join(STATE, "files-"));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}
