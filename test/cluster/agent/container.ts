// A container without a runtime: the injected agent as PID 1 in a read-only busybox root.
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { $ } from "bun";
import { AGENT_MOUNT_PATH, injectedAgentCommand } from "../../../src/agent/contract.ts";
import { DAVIT, LISTEN, startAgent } from "../../unit/agent/running-agent.ts";

const ENTER = `
  root=$1 user=$2; shift 2
  mount --bind "$root" "$root"
  mount -t proc proc "$root/proc"
  mount -t tmpfs tmpfs "$root/dev"
  for node in null zero urandom tty; do cp -a /dev/$node "$root/dev/"; done
  mkdir "$root/dev/pts"
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  ln -s pts/ptmx "$root/dev/ptmx"
  ln -s /proc/self/fd/2 "$root/dev/stderr"
  [ -n "$NO_WRITABLE_PATH" ] || mount -t tmpfs tmpfs "$root/tmp"
  [ -n "$WRITABLE_ROOT" ] || mount -o remount,bind,ro "$root"
  exec chroot --userspec="$user" --groups= "$root" "$@"`;

export async function makeRoot() {
  const busybox = Bun.which("busybox");
  if (!busybox) throw new Error("busybox is missing: apt-get install busybox-static");
  const root = mkdtempSync(join(tmpdir(), "davit-agent-root-"));
  chmodSync(root, 0o755);
  for (const folder of ["bin", "dev", "etc", "proc", "tmp"]) mkdirSync(join(root, folder));
  await $`cp ${busybox} ${root}/bin/ && chroot ${root} /bin/busybox --install -s /bin`;
  await $`sh -c 'umask 077; exec "$@"' sh ${DAVIT} agent install ${root + AGENT_MOUNT_PATH}`;

  return {
    path: root,
    remove: () => rmSync(root, { recursive: true }),
    async start({ user = "0:0", passwd = "", group = "", command = [], env = {} } = {}) {
      writeFileSync(join(root, "etc/passwd"), passwd);
      writeFileSync(join(root, "etc/group"), group);
      const argv = injectedAgentCommand(command);
      argv.splice(argv.indexOf("agent") + 1, 0, ...LISTEN);
      const unshare = ["unshare", "--pid", "--mount", "--kill-child"];
      const agent = await startAgent([...unshare, "sh", "-ec", ENTER, "sh", root, user, ...argv], {
        HOME: undefined,
        ...env,
      });
      const pid = Number(await $`pgrep -P ${agent.child.pid}`.text());
      const stop = () => {
        if (agent.child.exitCode === null) process.kill(pid, "SIGTERM");
        return agent.child.exited;
      };
      return { ...agent, pid, stop, [Symbol.asyncDispose]: stop };
    },
  };
}
