// What a user of the unmodified npm SDK can do inside a sandbox. The template's image needs
// busybox, bash, and the users root and `user`.
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import {
  CommandExitError,
  FileNotFoundError,
  InvalidArgumentError,
  Sandbox,
  TimeoutError,
} from "e2b";

export interface Connection {
  apiUrl: string;
  sandboxUrl: string;
  apiKey: string;
  template: string;
}

const TIMEOUT_MS = 60_000;

async function until(condition) {
  const deadline = Date.now() + 30_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${condition}`);
    await Bun.sleep(25);
  }
}

const failureOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error("Expected a failure")),
    (error) => error,
  );

export function defineSdkSuite(getConnection: () => Connection | Promise<Connection>) {
  describe("the npm SDK", () => {
    let connection: Connection;
    let sandbox: Sandbox;
    const it = (name, body) => test(name, body, TIMEOUT_MS);
    const output = async (command, options = {}) =>
      (await sandbox.commands.run(command, options)).stdout;
    const isListed = async (pid) =>
      (await sandbox.commands.list()).some((process) => process.pid === pid);

    // Only the host says which sandbox a signed URL is for, so it is sent as DNS would have it.
    const fetchSigned = (signed, init = {}) => {
      const { search } = new URL(signed);
      return fetch(`${connection.sandboxUrl}/files${search}`, {
        ...init,
        headers: { host: sandbox.getHost(49983) },
      });
    };

    beforeAll(async () => {
      connection = await getConnection();
      const { template, apiUrl, sandboxUrl, apiKey } = connection;
      if (!apiUrl || !sandboxUrl)
        throw new Error("Without both URLs the SDK calls the hosted service");
      sandbox = await Sandbox.create(template, {
        apiUrl,
        sandboxUrl,
        apiKey,
        envs: { FROM_CREATE: "a", SHADOWED: "a" },
      });
    }, 2 * TIMEOUT_MS);
    afterAll(() => sandbox?.kill(), TIMEOUT_MS);

    it("runs a command and keeps its two outputs apart", async () => {
      expect(await sandbox.isRunning()).toBe(true);
      const result = await sandbox.commands.run("echo héllo; echo oops > /dev/stderr");
      expect(result).toMatchObject({ exitCode: 0, stdout: "héllo\n", stderr: "oops\n" });
    });

    it("reports a failed command and a missing directory", async () => {
      const error = await failureOf(sandbox.commands.run("echo partial; exit 7"));
      expect(error).toBeInstanceOf(CommandExitError);
      expect([error.exitCode, error.stdout]).toEqual([7, "partial\n"]);
      expect(await failureOf(output("true", { cwd: "/nowhere" }))).toBeInstanceOf(
        InvalidArgumentError,
      );
    });

    it("layers the environment and hides the agent's own", async () => {
      expect(await output("echo $FROM_CREATE $SHADOWED", { envs: { SHADOWED: "b" } })).toBe(
        "a b\n",
      );
      expect(await output("env")).not.toMatch(/^(DAVIT_|LD_)/m);
    });

    it("runs as `user` at home, unless told otherwise", async () => {
      expect(await output('id -un; test "$PWD" = "$HOME"')).toBe("user\n");
      expect(await output("id -un; pwd", { user: "root", cwd: "/tmp" })).toBe("root\n/tmp\n");
      expect((await failureOf(output("true", { user: "ghost" }))).message).toContain("ghost");
    });

    it("delivers a long output whole and in order", async () => {
      const expected = Array.from({ length: 300_000 }, (_, index) => `${index + 1}\n`).join("");
      expect((await output("seq 300000")) === expected).toBe(true);
    });

    it("feeds and closes stdin", async () => {
      const handle = await sandbox.commands.run("wc -c", { background: true, stdin: true });
      await sandbox.commands.sendStdin(handle.pid, "x".repeat(300_000));
      await handle.closeStdin();
      expect((await handle.wait()).stdout.trim()).toBe("300000");
      expect(await output("cat")).toBe("");
    });

    it("lists and kills a background command", async () => {
      const handle = await sandbox.commands.run("sleep 300; true", { background: true });
      expect(await isListed(handle.pid)).toBe(true);
      expect(await handle.kill()).toBe(true);
      expect((await failureOf(handle.wait())).exitCode).toBe(-1);
      expect(await sandbox.commands.kill(handle.pid)).toBe(false);
    });

    it("kills a command at its timeout", async () => {
      const handle = await sandbox.commands.run("sleep 300", { background: true, timeoutMs: 2000 });
      expect(await failureOf(handle.wait())).toBeInstanceOf(TimeoutError);
      await until(async () => !(await isListed(handle.pid)));
    });

    it("keeps a command running after a disconnect, and resumes its output", async () => {
      const first = await sandbox.commands.run("read line; echo got $line", {
        background: true,
        stdin: true,
        timeoutMs: 0,
      });
      await first.disconnect();
      const second = await sandbox.commands.connect(first.pid);
      await sandbox.commands.sendStdin(first.pid, "it\n");
      expect((await second.wait()).stdout).toBe("got it\n");
    });

    it("returns from a command that leaves a daemon behind", async () => {
      const pid = (await output("sleep 300 & echo $!")).trim();
      expect(await output(`kill ${pid} && echo alive`)).toBe("alive\n");
    });

    it("drives a terminal: size, Ctrl-C and exit", async () => {
      let screen = "";
      const onData = (data) => {
        screen += Buffer.from(data);
      };
      const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData });
      const type = (text) => sandbox.pty.sendInput(terminal.pid, Buffer.from(text));
      // Resized while a command runs: at its prompt, bash can write back the size that it had read.
      await type("sh -c 'while stty size; do sleep 0.1; done'\n");
      await until(() => screen.includes("24 80"));
      await sandbox.pty.resize(terminal.pid, { cols: 132, rows: 50 });
      await until(() => screen.includes("50 132"));
      await type("\x03");
      await until(() => screen.includes("^C"));
      await type("exit 3\n");
      expect((await failureOf(terminal.wait())).exitCode).toBe(3);
    });

    it("writes files in every form, and reads them back", async () => {
      const bytes = crypto.getRandomValues(new Uint8Array(3_000_000));
      for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
        await sandbox.files.write("forms/data.bin", bytes.buffer, options);
        expect(
          Buffer.compare(await sandbox.files.read("forms/data.bin", { format: "bytes" }), bytes),
        ).toBe(0);
        await sandbox.files.write("forms/data.bin", "", options);
        expect(await sandbox.files.read("forms/data.bin")).toBe("");
      }
      await sandbox.files.write("forms/streamed", new Blob(["a", "b"]).stream());
      expect(
        await new Response(await sandbox.files.read("forms/streamed", { format: "stream" })).text(),
      ).toBe("ab");
      expect(await sandbox.files.read("/proc/self/status")).toContain("Pid:");
    });

    it("writes several files at once, owned by the user", async () => {
      const paths = ["/tmp/many/a b/ü.txt", '/tmp/many/say "hi"'];
      const written = await sandbox.files.write(paths.map((path) => ({ path, data: path })));
      expect(written.map(({ path }) => path)).toEqual(paths);
      expect(await output("stat -c %U /tmp/many /tmp/many/a*/*")).toBe("user\nuser\n");
      await sandbox.files.write("/tmp/many/admin", "x", { user: "root" });
      expect((await sandbox.files.getInfo("/tmp/many/admin")).owner).toBe("root");
    });

    it("makes, lists, describes, moves and removes", async () => {
      const { files } = sandbox;
      expect([await files.makeDir("/tmp/tree/a"), await files.makeDir("/tmp/tree/a")]).toEqual([
        true,
        false,
      ]);
      await files.write("/tmp/tree/a/file", "12345");
      await output("ln -s a/file /tmp/tree/link");
      const names = async (depth) =>
        (await files.list("/tmp/tree", { depth })).map(({ name }) => name);
      expect([await names(1), await names(2)]).toEqual([
        ["a", "link"],
        ["a", "file", "link"],
      ]);
      expect(await files.getInfo("/tmp/tree/a/file")).toMatchObject({
        type: "file",
        size: 5,
        mode: 0o644,
        permissions: "-rw-r--r--",
        owner: "user",
      });
      expect((await files.getInfo("/tmp/tree/link")).symlinkTarget).toBe("/tmp/tree/a/file");
      expect((await files.rename("/tmp/tree/a", "/tmp/tree/b/c")).type).toBe("dir");
      expect(await files.read("/tmp/tree/b/c/file")).toBe("12345");
      await files.remove("/tmp/tree");
      expect(await files.exists("/tmp/tree")).toBe(false);
      expect(await failureOf(files.read("/tmp/tree/b/c/file"))).toBeInstanceOf(FileNotFoundError);
    });

    it("keeps a file's metadata until the next write", async () => {
      await sandbox.files.write("tagged", "x", { metadata: { Origin: "test" } });
      expect((await sandbox.files.getInfo("tagged")).metadata).toEqual({ origin: "test" });
      await sandbox.files.write("tagged", "y");
      expect((await sandbox.files.getInfo("tagged")).metadata).toBeUndefined();
    });

    it("watches a tree", async () => {
      await sandbox.files.makeDir("/tmp/watched");
      const events = [];
      const seen = (type, name) =>
        events.find((event) => event.type === type && event.name === name);
      const watch = await sandbox.files.watchDir(
        "/tmp/watched",
        (event) => void events.push(event),
        { recursive: true, includeEntry: true },
      );
      await output("mkdir /tmp/watched/d; : > /tmp/watched/d/f");
      await until(() => seen("create", "d/f"));
      expect(seen("create", "d/f").entry.path).toBe("/tmp/watched/d/f");
      await output("echo x >> f; chmod 600 f; mv f g; rm g", { cwd: "/tmp/watched/d" });
      await until(() => seen("remove", "d/g"));
      expect(events.slice(-5).map(({ type }) => type)).toEqual([
        "write",
        "chmod",
        "rename",
        "create",
        "remove",
      ]);
      await watch.stop();
    });

    it("honours signed URLs, and nothing but what was signed", async () => {
      const body = new FormData();
      body.append("file", new Blob(["signed"]), "ignored");
      const upload = await sandbox.uploadUrl("/tmp/signed");
      expect((await fetchSigned(upload, { method: "POST", body })).status).toBe(200);
      const download = await sandbox.downloadUrl("/tmp/signed", { useSignatureExpiration: 600 });
      expect(await (await fetchSigned(download)).text()).toBe("signed");
      const expired = await sandbox.downloadUrl("/tmp/signed", { useSignatureExpiration: -600 });
      for (const refused of [upload, expired, download.replace("signed", "other")]) {
        expect((await fetchSigned(refused)).status).toBe(401);
      }
    });

    it("reports metrics", async () => {
      const latest = (await sandbox.getMetrics()).at(-1);
      expect(latest.cpuCount).toBeGreaterThan(0);
      expect(latest.memUsed).toBeGreaterThan(0);
      expect(latest.memTotal).toBeGreaterThan(latest.memUsed);
    });
  });
}
