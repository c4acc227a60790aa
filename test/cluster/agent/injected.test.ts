import { afterAll, beforeAll, expect, test } from "bun:test";
import { chmodSync, mkdirSync } from "node:fs";
import { $ } from "bun";
import { injectedAgentCommand } from "../../../src/agent/contract.ts";
import { DAVIT, startAgent, TOKEN, until } from "../../unit/agent/running-agent.ts";
import { makeRoot } from "./container.ts";

let root: Awaited<ReturnType<typeof makeRoot>>;
beforeAll(async () => {
  root = await makeRoot();
});
afterAll(() => root.remove());

const output = async (sandbox, command, options = {}) =>
  (await sandbox.commands.run(command, options)).stdout;

test("as root, switches user and groups, on pipes and terminals, with no bash or libc", async () => {
  await using agent = await root.start({
    passwd: "root:x:0:0::/root:/bin/sh\nuser:x:1000:1001::/tmp:/bin/sh\n",
    group: "docker:x:999:other,user\nwheel:x:10:other\n",
    env: { LD_LIBRARY_PATH: "/opt/lib", TZ: "CET", NO_PROXY: "a", NODE_ENV: "b" },
  });
  const sandbox = await agent.init();
  expect(await output(sandbox, "id -u; id -G; echo $HOME $PPID")).toBe("1000\n1001 999\n/tmp 1\n");
  expect(await output(sandbox, "id -u", { user: "root" })).toBe("0\n");
  expect(await output(sandbox, "env | grep -i -e davit -e ^LD_")).toBe(
    "LD_LIBRARY_PATH=/opt/lib\n",
  );
  expect(await output(sandbox, "echo $TZ $NO_PROXY $NODE_ENV")).toBe("CET a b\n");
  await sandbox.files.write("a/b", "x");
  expect(await output(sandbox, "stat -c %u:%g a a/b")).toBe("1000:1001\n1000:1001\n");
  await expect(sandbox.files.write("/etc/new", "x")).rejects.toThrow("read-only");

  let screen = "";
  const onData = (data) => {
    screen += Buffer.from(data);
  };
  const terminal = await sandbox.pty.create({ cols: 90, rows: 30, onData });
  await sandbox.pty.sendInput(
    terminal.pid,
    Buffer.from("echo $(id -u) $(stty size) > /dev/tty; exit\n"),
  );
  await terminal.wait();
  expect(screen).toContain("1000 30 90");
});

test("runs as a user with no account and nowhere to write, and as nobody else", async () => {
  await using agent = await root.start({ user: "4321:4321", env: { NO_WRITABLE_PATH: "1" } });
  const sandbox = await agent.init();
  expect(await output(sandbox, "id -u")).toBe("4321\n");
  await expect(output(sandbox, "id", { user: "root" })).rejects.toThrow(
    "only root can change user",
  );
  expect((await sandbox.files.getInfo("/bin/sh")).symlinkTarget).toBe("/bin/busybox");
});

test("as PID 1, reaps orphans and still gives each command its own exit code", async () => {
  await using agent = await root.start();
  const sandbox = await agent.init();
  const codes = Array.from({ length: 30 }, (_, index) => index + 1);
  const runs = codes.map((code) =>
    output(sandbox, `(exit 99 &); (sleep 0.1 &); exit ${code}`).catch((error) => error.exitCode),
  );
  expect(await Promise.all(runs)).toEqual(codes);
  await until(async () => (await output(sandbox, "set -- /proc/[0-9]*; echo $#")) === "2\n");
});

test("as PID 1, resets without a restart, and hands TERM on to its command", async () => {
  const command = [
    "sh",
    "-c",
    "trap 'echo stopping >&2; exit' TERM; echo started >&2; sleep 300 & wait",
  ];
  await using agent = await root.start({ command });
  const starts = () => agent.log().match(/started/g)?.length;
  await until(() => starts() === 1);
  const orphan = Number(await output(await agent.init(), "setsid sleep 300 & echo $!"));
  expect((await agent.control("/reset", { accessToken: TOKEN })).status).toBe(204);
  expect(await (await agent.init()).files.exists(`/proc/${orphan}`)).toBe(false);
  await until(() => starts() === 2);
  expect(await agent.stop()).toBe(0);
  await until(() => agent.log().includes("stopping"));
});

test("installs as any user, from a copy that is itself installed", async () => {
  mkdirSync(`${root.path}/volume`);
  chmodSync(`${root.path}/volume`, 0o777);
  await $`mount -t proc proc ${root.path}/proc`;
  try {
    await $`chroot --userspec=4321:4321 ${root.path} ${injectedAgentCommand()} install /volume`;
  } finally {
    await $`umount ${root.path}/proc`;
  }
  expect(await $`diff -r ${root.path}/volume ${root.path}/.davit`.text()).toBe("");
});

test("listens on IPv4 and IPv6 by default", async () => {
  const script = 'busybox ip link set lo up && exec "$0" agent';
  await using agent = await startAgent(["unshare", "--net", "sh", "-c", script, DAVIT]);
  for (const host of ["127.0.0.1", "[::1]"]) {
    const probe = `console.log((await fetch("http://${host}:49983/health", { proxy: false })).status + "")`;
    expect(
      await $`nsenter --net --target ${agent.child.pid} ${process.execPath} -e ${probe}`.text(),
    ).toBe("204\n");
  }
});
