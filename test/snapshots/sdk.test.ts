// The unmodified SDKs and the CLI against real Pods, with each kind of object store.

import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { Sandbox } from "e2b";
import { newNamespace } from "../support/cluster.ts";
import { davit as cli, DAVIT, output, run } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { BASH_POOL } from "../support/sandbox.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";

describe.each(["a folder", "MinIO"])("with %s", (kind) => {
  let rig;
  beforeAll(async () => {
    rig = await startRig(kind);
    await rig.pool("stored", { warm: 2 });
    await rig.pool("frozen", { snapshots: undefined, ...BASH_POOL });
  });
  afterAll(() => rig.stop());

  test("the PyPI SDK", async () => {
    const { code, stderr } = await run(
      [".tools/python/bin/python", "-B", "test/snapshots/suite.py"],
      { env: rig.env },
    );
    expect([code, stderr]).toEqual([0, expect.stringContaining("Ran 3 tests")]);
  });

  test("a stored sandbox has no Pod, and comes back with its id, tokens, variables and metadata", async () => {
    const metadata = { sdk: "npm" };
    const sandbox = await rig.create("stored", {
      metadata,
      envs: { A: "b" },
      network: { allowPublicTraffic: false },
    });
    const { podName } = await rig.view(sandbox);
    const { startedAt } = await sandbox.getInfo();
    for (const round of ["1", "2"]) {
      await outputOf(sandbox, `echo ${round} >> note`);
      await rig.store(sandbox);
      const listed = await Sandbox.list({ ...rig.connection, query: { metadata } }).nextItems();
      expect(listed).toMatchObject([{ sandboxId: sandbox.sandboxId, state: "paused", startedAt }]);
      expect(JSON.stringify(await rig.records())).not.toMatch(/envVars|accessToken/);
      const again = await Sandbox.connect(sandbox.sandboxId, rig.connection);
      expect(again.trafficAccessToken).toBe(sandbox.trafficAccessToken);
    }
    expect(await outputOf(sandbox, "cat note; echo $A")).toBe("1\n2\nb\n");
    expect((await rig.view(sandbox)).podName).not.toBe(podName);
    await rig.store(sandbox);
    expect(await sandbox.isRunning()).toBe(false);
    expect([await sandbox.kill(), await sandbox.kill()]).toEqual([true, false]);
    await eventuallyPasses(async () =>
      expect([await rig.records(), await rig.keys()]).toEqual([[], []]),
    );
  });

  test("snapshots are listed, replaced by name, private to their tenant, and outlive their sandbox", async () => {
    const sandbox = await rig.create("stored", { envs: { A: "old", B: "kept" } });
    await sandbox.files.write("note", "first");
    const unnamed = await sandbox.createSnapshot();
    await sandbox.createSnapshot({ name: "base_1" });
    await sandbox.files.write("note", "second");
    const named = await sandbox.createSnapshot({ name: "base_1" });
    expect(named.names).toEqual([`${rig.namespace}/base_1:default`]);
    const pages = sandbox.listSnapshots({ limit: 1 });
    expect([await pages.nextItems(), await pages.nextItems(), pages.hasNext]).toEqual([
      [named],
      [unnamed],
      false,
    ]);
    await sandbox.kill();

    const stranger = {
      ...rig.connection,
      apiKey: (
        await cli(["sandbox", "key", "create", "-n", await newNamespace("other")])
      ).stdout.trim(),
    };
    expect(
      await eventually(async () => [await Sandbox.listSnapshots(stranger).nextItems()]),
    ).toEqual([[]]);
    await expect(Sandbox.create(unnamed.snapshotId, stranger)).rejects.toThrow("not found");
    await expect(Sandbox.create(named.snapshotId, stranger)).rejects.toThrow("opens only");
    expect(await Sandbox.deleteSnapshot(unnamed.snapshotId, stranger)).toBe(false);

    for (const [template, note] of [
      [unnamed.snapshotId, "first"],
      ["base_1", "second"],
    ]) {
      const copy = await rig.create(template, { envs: { A: "new" } });
      expect(await outputOf(copy, "cat note; echo $A$B")).toBe(`${note}newkept\n`);
      await copy.kill();
    }
    for (const { snapshotId } of [named, unnamed])
      expect(await Sandbox.deleteSnapshot(snapshotId, rig.connection)).toBe(true);
    await eventuallyPasses(async () => expect(await rig.keys()).toEqual([]));
  });

  test("forks are independent, and the source keeps its processes", async () => {
    const sandbox = await rig.create("stored");
    await sandbox.files.write("note", "a");
    const { pid } = await sandbox.commands.run("sleep 600", { background: true });
    const forks = await sandbox.fork({ count: 2 });
    for (const [i, fork] of forks.entries())
      expect(await outputOf(fork, `echo -n ${i} >> note; cat note`)).toBe(`a${i}`);
    expect(await outputOf(sandbox, `cat note; grep State /proc/${pid}/status`)).toMatch(
      /^aState:\s+S/,
    );
    await Promise.all([sandbox, ...forks].map((it) => it.kill()));
  });

  test("exec and cp wake a sandbox that resumes by itself, and a look at a folder does not", async () => {
    const davit = (...args) => output([DAVIT, "sandbox", ...args], { env: rig.env });
    const sandboxId = (await davit("create", "stored", "--auto-pause")).trim();
    const path = `/v1/sandboxes/${sandboxId}`;
    const uses = [
      () => davit("cp", import.meta.path, `${sandboxId}:/tmp/note`),
      () => davit("exec", sandboxId, "--", "test", "-s", "/tmp/note"),
      () => rig.davit.call("POST", `${path}/exec`, { command: "true" }),
    ];
    for (const use of uses) {
      await davit("pause", sandboxId);
      await rig.untilStored({ sandboxId });
      expect((await rig.davit.call("GET", `${path}/folder?path=/`)).status).toBe(409);
      await use();
      expect(await davit("list")).toMatch(new RegExp(`${sandboxId} .* Running`));
    }
    await davit("kill", sandboxId);
  });

  test("the commands pause, save, fork and resume, and the doctor tries the store", async () => {
    const davit = async (...args) => {
      const { code, stdout, stderr } = await cli(["sandbox", ...args], { env: rig.env });
      if (code !== 0) throw new Error(stderr);
      return stdout.trim();
    };
    const id = await davit("create", "stored");
    await davit("exec", id, "--", "sh", "-c", "echo kept > /tmp/note");
    await davit("pause", id);
    await rig.untilStored({ sandboxId: id });
    expect(await davit("list")).toMatch(new RegExp(`${id} +stored +- +Paused`));
    await expect(davit("exec", id, "true")).rejects.toThrow("is paused");
    await davit("snapshot", id, "--name", "saved");
    expect(await davit("snapshot", "list")).toMatch(/saved +stored +[\d.]+ k?B/);
    await davit("resume", id);
    const ids = [id, await davit("fork", id), await davit("create", "--snapshot", "saved")];
    for (const one of ids) expect(await davit("exec", one, "cat", "/tmp/note")).toBe("kept");
    await davit("snapshot", "delete", "saved");
    await expect(davit("create", "--snapshot", "saved")).rejects.toThrow("was not found");
    await davit("kill", ...ids);
    expect((await cli(["doctor", "--config", rig.davit.configFile])).stdout).toMatch(
      /ok +Object store/,
    );
  });
});
