// The code interpreter on a Python that has nothing but its standard library.

import { expect, setDefaultTimeout, test } from "bun:test";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join, resolve } from "node:path";
import { startAgent, TOKEN, until } from "./running-agent.ts";

setDefaultTimeout(60_000);

test("cells keep state, and a user's own json.py does not break the kernel", async () => {
  const folder = mkdtempSync(join(tmpdir(), "interpreter-"));
  using _ = { [Symbol.dispose]: () => rmSync(folder, { recursive: true }) };
  writeFileSync(join(folder, "json.py"), "raise SystemExit");
  await using agent = await startAgent(undefined, { PATH: resolve(".tools/python/bin") });
  await agent.init({ defaultWorkdir: folder, defaultUser: userInfo().username });
  const [, port] = await until(() => /interpreter is on port (\d+)/.exec(agent.log()));
  async function run(code) {
    const init = {
      method: "POST",
      headers: { "x-access-token": TOKEN },
      body: JSON.stringify({ code }),
    };
    const events = Bun.JSONL.parse(
      await (await fetch(`http://127.0.0.1:${port}/execute`, init)).text(),
    );
    expect([events[0].type, events.at(-1).type]).toEqual([
      "number_of_executions",
      "end_of_execution",
    ]);
    return events.slice(1, -1);
  }
  expect(await run("x = [1]; print('é')")).toMatchObject([{ type: "stdout", text: "é\n" }]);
  expect(await run("x + [float('nan')]")).toMatchObject([
    { text: "[1, nan]", json: [1, null], is_main_result: true },
  ]);
  expect(await run("x[5]")).toMatchObject([
    { name: "IndexError", traceback: expect.stringContaining("x[5]") },
  ]);

  // Output that is in the pipe before a cell begins does not overtake the cell's count.
  await run("import subprocess; chatter = subprocess.Popen(['/usr/bin/yes'])");
  for (let cell = 0; cell < 5; cell++) await run("pass");
  await run("chatter.kill()");
});
