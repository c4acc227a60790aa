import { expect, setDefaultTimeout, test } from "bun:test";
import { existsSync } from "node:fs";
import { LIMITS } from "../../../src/agent/limits.ts";
import { DAVIT, LISTEN, megabytes, startAgent, TOKEN, until } from "./running-agent.ts";

setDefaultTimeout(60_000);

const exists = (pid) => existsSync(`/proc/${Number(pid)}`);

test("serves only /health until an /init with a proof for this call and this Pod", async () => {
  await using agent = await startAgent();
  const message = { accessToken: TOKEN };
  const body = JSON.stringify(message);
  for (const proof of [
    "",
    "AAAA",
    agent.proof("/init", body, "pod-2"),
    agent.proof("/reset", body),
    agent.proof("/init", "{}"),
  ]) {
    expect((await agent.control("/init", message, proof)).status).toBe(401);
  }
  expect((await agent.request("/health")).status).toBe(204);
  for (const path of ["/envs", "/metrics", "/files?path=/etc/passwd&signature=v1_"]) {
    expect((await agent.request(path)).status).toBe(401);
  }
  expect((await agent.rpc("/process.Process/List", {})).status).toBe(401);
  expect((await agent.control("/init", { accessToken: "" })).status).toBe(400);
  expect(
    (await agent.control("/init", { accessToken: "x".repeat(LIMITS.controlBodyBytes) })).status,
  ).toBe(413);
});

test("takes one sandbox, and then only its token", async () => {
  await using agent = await startAgent();
  const settings = { envVars: { A: "1" }, defaultWorkdir: "/usr" };
  await agent.init(settings);
  const sandbox = await agent.init(settings);
  expect((await agent.control("/init", { accessToken: "other" })).status).toBe(409);
  expect((await agent.control("/reset", { accessToken: "other" })).status).toBe(409);
  expect((await agent.control("/reset", { accessToken: TOKEN }, "")).status).toBe(401);
  expect((await agent.request("/envs", { headers: { "x-access-token": "other" } })).status).toBe(
    401,
  );
  expect(await (await agent.request("/envs")).json()).toEqual({ A: "1" });
  expect((await sandbox.commands.run("pwd")).stdout).toBe("/usr\n");
});

test("/reset leaves nothing of the sandbox, and restarts the command", async () => {
  await using agent = await startAgent([
    DAVIT,
    "agent",
    ...LISTEN,
    "--",
    "sh",
    "-c",
    "echo main $$ >&2; exec sleep 300",
  ]);
  const mains = () => [...agent.log().matchAll(/main (\d+)/g)].map(([, pid]) => pid);
  await until(() => mains().length === 1);
  const first = await agent.init({ envVars: { SECRET: "1" } });
  const running = await first.commands.run("sleep 300", { background: true });
  const { stdout: orphan } = await first.commands.run("setsid sleep 300 >/dev/null 2>&1 & echo $!");
  const watcher = await (
    await agent.rpc("/filesystem.Filesystem/CreateWatcher", { path: "/usr" })
  ).json();
  const pids = [mains()[0], running.pid, orphan];
  expect(pids.map(exists)).toEqual([true, true, true]);

  expect((await agent.control("/reset", { accessToken: TOKEN })).status).toBe(204);
  expect(pids.map(exists)).toEqual([false, false, false]);
  await expect(running.wait()).rejects.toThrow("it has ended");
  expect((await agent.request("/envs")).status).toBe(401);
  await until(() => mains().length === 2);
  expect((await agent.control("/reset", { accessToken: TOKEN })).status).toBe(204);
  expect(exists(mains()[1])).toBe(true);

  const second = await agent.init();
  expect(await second.commands.list()).toEqual([]);
  expect((await second.commands.run("echo -n $SECRET")).stdout).toBe("");
  expect((await agent.rpc("/filesystem.Filesystem/GetWatcherEvents", watcher)).status).toBe(404);
});

test("outlives its command", async () => {
  await using agent = await startAgent([DAVIT, "agent", ...LISTEN, "--", "sh", "-c", "exit 4"]);
  await until(() => agent.log().includes("sh ended with exit status 4"));
  expect((await agent.request("/health")).status).toBe(204);
});

test("says why it cannot start", async () => {
  await expect(startAgent([DAVIT, "agent", ...LISTEN, "--", "no-such-program"])).rejects.toThrow(
    "no-such-program",
  );
  await expect(startAgent(undefined, { DAVIT_AGENT_PUBLIC_KEY: "short" })).rejects.toThrow(
    "DAVIT_AGENT_PUBLIC_KEY",
  );
});

test("exits on TERM, though a process ignores it", async () => {
  await using agent = await startAgent();
  const sandbox = await agent.init();
  const { stdout: stubborn } = await sandbox.commands.run("trap '' TERM; sleep 300 & echo $!");
  agent.child.kill("SIGTERM");
  expect(await agent.child.exited).toBe(0);
  const state = Bun.file(`/proc/${Number(stubborn)}/stat`);
  await until(async () => /\) Z/.test(await state.text().catch(() => ") Z")));
});

test("idles in under 25 MB of private memory", async () => {
  await using agent = await startAgent();
  await agent.init();
  // The executable's pages are not counted: they belong to the page cache, which can drop them.
  expect(megabytes(agent.child.pid, "status", ["RssAnon", "RssShmem"])).toBeLessThan(25);
});
