// Template builds with the unmodified npm SDK.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { Sandbox, Template, waitForFile } from "e2b";
import { newNamespace } from "../support/cluster.ts";
import { davit as cli } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { podsOf } from "../support/sandbox.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";
import { folderOf } from "./rig.ts";

const IMAGE = "localhost/bash:1";
let rig;
beforeAll(async () => {
  rig = await startRig("a folder", { sandbox: { builds: { maxUploadSize: "1Mi" } } });
  await rig.pool("base", { warm: 2, allowedImages: ["localhost/busybox:*"] });
});
afterAll(() => rig.stop());

const from = (files = {}) =>
  Template({ fileContextPath: folderOf(files) })
    .fromImage(IMAGE)
    .setUser("root");

async function build(template, name, options = {}) {
  const lines = [];
  const onBuildLogs = ({ message }) => lines.push(message);
  const built = await Template.build(template, name, {
    ...rig.connection,
    onBuildLogs,
    ...options,
  });
  return { ...built, log: lines.join("\n") };
}

async function outputIn(template, command) {
  const sandbox = await rig.create(template);
  return outputOf(sandbox, command).finally(() => sandbox.kill());
}

const untilNoSandbox = () =>
  eventuallyPasses(async () =>
    expect(await podsOf(rig.namespace, "base", "davit.dev/sandbox-phase!=idle")).toEqual([]),
  );

test("every kind of step takes effect, and create returns with the server listening", async () => {
  const template = from({
    "site/index.html": "hello",
    "site/deep/é x": "",
    "a.txt": "A",
    "b.txt": "B",
  })
    .setEnvs({ ROOT: "/srv" })
    .setEnvs({ SITE: "$ROOT/site" })
    .copy("site", "/srv/site")
    .copy("*.txt", "/srv/texts/", { user: "user", mode: 0o600 })
    .runCmd("echo built by $(id -un) | tee /srv/note", { user: "root" })
    .setUser("user")
    .setWorkdir("/srv/work")
    .setStartCmd("sleep 1; httpd -f -p 127.0.0.1:8080 -h $SITE", "wget -qO- 127.0.0.1:8080");
  const { log, templateId, buildId } = await build(template, "site");
  expect(log).toContain("built by root");

  const sandbox = await rig.create("site", { envs: { OWN: "mine" } });
  expect(await rig.davit.visit(sandbox.sandboxId)).toEqual({ status: 200, text: "hello" });
  expect(
    await outputOf(
      sandbox,
      "id -un; pwd; echo $SITE $OWN; basename /srv/site/deep/*; stat -c '%n %U %a' /srv/texts/*; touch own",
    ),
  ).toBe(
    "user\n/srv/work\n/srv/site mine\né x\n/srv/texts/a.txt user 600\n/srv/texts/b.txt user 600\n",
  );
  await rig.store(sandbox);
  await sandbox.connect();
  expect(await rig.davit.visit(sandbox.sandboxId)).toEqual({ status: 200, text: "hello" });
  await sandbox.kill();
  for (const name of [templateId, `site:${buildId}`, `${rig.namespace}/site:default`])
    expect(await outputIn(name, "cat /srv/note")).toBe("built by root\n");
});

test("a rebuild runs only the steps from the first that changed", async () => {
  const slow = () => from().runCmd("sleep 1.1; cat /proc/sys/kernel/random/uuid > /first");
  await build(slow().runCmd("echo one > /second"), "cached");
  const first = await outputIn("cached", "cat /first");
  expect((await build(slow().runCmd("echo one > /second"), "cached")).log).toContain("CACHED [3]");
  expect((await build(slow().runCmd("echo two > /second"), "cached")).log).not.toContain(
    "CACHED [3]",
  );
  expect(await outputIn("cached", "cat /first /second")).toBe(`${first}two\n`);
  await build(slow(), "cached", { skipCache: true });
  expect(await outputIn("cached", "cat /first")).not.toBe(first);
});

test("a template is built from a Dockerfile, another template, and an image that a pool allows", async () => {
  const dockerfile = `FROM ${IMAGE}\r\nWORKDIR /app\r\nCOPY note .\r\nENV A=b\r\nRUN cat note > copy\r\n`;
  await build(
    Template({ fileContextPath: folderOf({ note: "text" }) }).fromDockerfile(dockerfile),
    "parent",
  );
  await build(Template().fromTemplate("parent").runCmd("echo $A > /tmp/child"), "child");
  expect(await outputIn("child", "cat copy /tmp/child")).toBe("textb\n");
  await build(Template().fromImage("localhost/busybox:2"), "other");
  expect(await outputIn("other", "cat /version; id -u user")).toBe("2\n1000\n");
  await expect(build(Template().fromImage("localhost/nothing:1"), "none")).rejects.toThrow(
    "allowedImages",
  );
});

test("tags move, and a template is private to its tenant until it is deleted", async () => {
  const { connection } = rig;
  expect(await Template.exists("tagged", connection)).toBe(false);
  const started = await Template.buildInBackground(
    from().runCmd("echo 1 > /v"),
    "tagged:v1",
    connection,
  );
  expect(await Template.getTags("tagged", connection)).toMatchObject([
    { tag: "v1", buildId: started.buildId },
  ]);
  await eventually(
    async () => (await Template.getBuildStatus(started, connection)).status === "ready",
  );
  await build(from().runCmd("echo 2 > /v"), "tagged", { tags: ["default", "stable"] });
  await Template.assignTags("tagged:v1", "stable", connection);
  expect([await outputIn("tagged", "cat /v"), await outputIn("tagged:stable", "cat /v")]).toEqual([
    "2\n",
    "1\n",
  ]);
  await Template.removeTags("tagged", "stable", connection);
  await expect(rig.create("tagged:stable")).rejects.toThrow("tagged:stable was not found");

  const apiKey = (
    await cli(["sandbox", "key", "create", "-n", await newNamespace("stranger")])
  ).stdout.trim();
  await eventuallyPasses(() => Sandbox.list({ ...connection, apiKey }).nextItems());
  expect(await Template.exists("tagged", { ...connection, apiKey })).toBe(false);
  for (const name of [started.templateId, `${rig.namespace}/tagged`])
    await expect(rig.create(name, { apiKey })).rejects.toThrow(/not found|namespace/);

  expect(await Template.exists("tagged", connection)).toBe(true);
  expect((await rig.davit.call("DELETE", `/templates/${started.templateId}`)).status).toBe(204);
  expect(await Template.exists("tagged", connection)).toBe(false);
});

test("a failing build names its step and output, holds no Pod, and leaves the last good one in use", async () => {
  await build(from().runCmd("echo good > /v"), "failing");
  await expect(
    build(from().runCmd("true").runCmd("echo no such tool >&2; exit 7"), "failing"),
  ).rejects.toThrow(/Step 3 failed.*7\s+no such tool/);
  await expect(
    build(from().setStartCmd("echo no port; exit 3", waitForFile("/never")), "failing"),
  ).rejects.toThrow(/start command ended.*3\s+no port/);
  const big = crypto.getRandomValues(new Uint8Array(2_000_000));
  await expect(build(from({ big }).copy("big", "/"), "failing")).rejects.toThrow("Too Large");
  await untilNoSandbox();
  expect(await outputIn("failing", "cat /v")).toBe("good\n");
});

test("a build fails cleanly if davit is killed, and templates outlive it", async () => {
  await build(from().runCmd("echo kept > /v"), "lasting");
  const started = await Template.buildInBackground(
    from().runCmd("echo begun; sleep 600"),
    "cut",
    rig.connection,
  );
  const status = () => Template.getBuildStatus(started, rig.connection);
  await eventually(async () =>
    (await status()).logEntries.some(({ message }) => message === "begun"),
  );
  await rig.restart();
  expect(await outputIn("lasting", "cat /v")).toBe("kept\n");
  await eventually(async () => (await status()).status === "error", { timeoutMs: 120_000 });
  expect((await status()).reason.message).toContain("Build it again");
  await untilNoSandbox();
});
