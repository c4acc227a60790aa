// Freezing, saving and restoring in the compiled agent, on a root that is not overlayfs.

import { expect, test } from "bun:test";
import { $ } from "bun";
import { PROOF_HEADER, RESTORE_HEADER, SNAPSHOTS_VARIABLE } from "../../../src/agent/contract.ts";
import { TOKEN, until } from "../../unit/agent/running-agent.ts";
import { makeRoot } from "./container.ts";

const SAVE = { accessToken: TOKEN, transfer: "a", scratch: ["/tmp"], maxEntries: 100 };

async function start(options = {}) {
  const root = await makeRoot();
  await $`mkdir -p ${root.path}/opt/app/lib && echo image > ${root.path}/opt/app/lib/file`;
  // So that the image is older than the container by more than the clock's tick.
  const madeAt = Date.now();
  await until(() => Date.now() > madeAt + 100);
  const agent = await root.start({
    env: { WRITABLE_ROOT: "1", [SNAPSHOTS_VARIABLE]: "true" },
    ...options,
  });
  return Object.assign(agent, {
    manifest: () =>
      $`.tools/python/bin/python test/fixtures/manifest.py /proc/${agent.pid}/root/ bin opt tmp`.text(),
    turn: (path, turn) => agent.control(path, { accessToken: TOKEN, turn }),
    async [Symbol.asyncDispose]() {
      await agent.stop();
      root.remove();
    },
  });
}

test("changes and a renamed folder come back, and the image is not saved", async () => {
  await using first = await start();
  await (await first.init({ envVars: { A: "b" } })).commands.run(
    "mv /opt/app /opt/moved; rm /bin/wc; echo a > /tmp/a",
  );
  const bytes = await (await first.control("/snapshot", SAVE)).bytes();
  const result = await (await first.control("/snapshot-result", SAVE)).json();
  expect(result.crc32).toBe(Bun.hash.crc32(bytes));
  expect(bytes.length).toBeLessThan(20_000);

  await using second = await start();
  expect((await second.control("/init", { accessToken: TOKEN, restored: true })).status).toBe(400);
  const json = JSON.stringify({ scratch: ["/tmp"] });
  const restore = (proof) =>
    second.request("/restore", {
      method: "POST",
      body: bytes,
      headers: { [RESTORE_HEADER]: encodeURIComponent(json), [PROOF_HEADER]: proof },
    });
  expect((await restore(first.proof("/restore", json))).status).toBe(401);
  expect((await restore(second.proof("/restore", json))).status).toBe(204);
  // The two images were unpacked at different times.
  const changed = async (agent) =>
    (await agent.manifest()).replace(
      /^\[b'(bin\/|tmp\/\.bun-).*\n/gm,
      (line) => line.split(",")[0],
    );
  expect(await changed(second)).toBe(await changed(first));
  expect((await (await second.init({ restored: true })).commands.run("echo $A")).stdout).toBe(
    "b\n",
  );
});

test("a late freeze is ignored, and a command's timeout waits while it is frozen", async () => {
  await using agent = await start();
  const sandbox = await agent.init();
  const command = await sandbox.commands.run("exec sleep 600", {
    background: true,
    timeoutMs: 3000,
  });
  await agent.turn("/freeze", 1);
  await expect(command.wait()).rejects.toThrow();
  const state = () =>
    Bun.file(`/proc/${agent.pid}/root/proc/${command.pid}/stat`)
      .text()
      .then(
        (it) => it.split(" ")[2],
        () => "gone",
      );
  await Bun.sleep(200);
  expect(await state()).toBe("T");
  await agent.turn("/thaw", 3);
  await agent.turn("/freeze", 2);
  await until(async () => (await state()) === "gone");
  expect((await sandbox.commands.run("echo on")).stdout).toBe("on\n");
});
