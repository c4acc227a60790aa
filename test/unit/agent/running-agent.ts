// The compiled agent on loopback, with the key that davit would hold.
import { generateKeyPairSync, sign } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Sandbox } from "e2b";
import {
  ENVD_VERSION,
  POD_UID_VARIABLE,
  PROOF_HEADER,
  PUBLIC_KEY_VARIABLE,
  proofText,
} from "../../../src/agent/contract.ts";

export const DAVIT = resolve(import.meta.dir, "../../../dist/davit");
export const LISTEN = ["--host", "127.0.0.1", "--port", "0"];
export const TOKEN = "first-token";
const POD_UID = "pod-1";

export async function until(condition) {
  const deadline = Date.now() + 20_000;
  for (;;) {
    const result = await condition();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${condition}`);
    await Bun.sleep(20);
  }
}

export async function startAgent(argv = [DAVIT, "agent", ...LISTEN], env = {}) {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  // The SDK runs login shells, and this machine's profile may take locks or print.
  const home = mkdtempSync(join(tmpdir(), "davit-home-"));
  const child = Bun.spawn(argv, {
    env: {
      HOME: home,
      PATH: "/usr/sbin:/usr/bin:/sbin:/bin",
      [PUBLIC_KEY_VARIABLE]: publicKey.export({ format: "jwk" }).x,
      [POD_UID_VARIABLE]: POD_UID,
      ...env,
    },
    stdout: "ignore",
    stderr: "pipe",
  });
  void child.exited.then(() => rmSync(home, { recursive: true, force: true }));
  let log = "";
  void (async () => {
    for await (const chunk of child.stderr) log += Buffer.from(chunk);
  })();
  const [, port] = await until(() => {
    if (child.exitCode !== null) throw new Error(`The agent ended: ${log}`);
    return /listening on port (\d+)/.exec(log);
  });
  const url = `http://127.0.0.1:${port}`;

  const proof = (path, body, podUid = POD_UID) =>
    sign(null, Buffer.from(proofText(path, podUid, body)), privateKey).toString("base64url");
  const request = (path, init = {}) =>
    fetch(url + path, { ...init, headers: { "x-access-token": TOKEN, ...init.headers } });
  const control = (path, message, signature = proof(path, JSON.stringify(message))) =>
    fetch(url + path, {
      method: "POST",
      body: JSON.stringify(message),
      headers: { [PROOF_HEADER]: signature },
    });

  return {
    child,
    url,
    port: Number(port),
    log: () => log,
    proof,
    request,
    control,
    rpc: (method, message) =>
      request(method, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: typeof message === "string" ? message : JSON.stringify(message),
      }),
    /** Hands the agent a sandbox, and returns the SDK's view of it. */
    async init(settings = {}) {
      const { accessToken = TOKEN } = settings;
      const response = await control("/init", { accessToken, ...settings });
      if (!response.ok) throw new Error(await response.text());
      return new Sandbox({
        sandboxId: "local",
        envdVersion: ENVD_VERSION,
        envdAccessToken: accessToken,
        apiKey: "unused",
        apiUrl: url,
        sandboxUrl: url,
      });
    },
    async [Symbol.asyncDispose]() {
      child.kill();
      await child.exited;
    },
  };
}

/** The sum of the named fields of a file in /proc/PID, in MB. */
export function megabytes(pid, file, fields) {
  const lines = readFileSync(`/proc/${pid}/${file}`, "utf8").split("\n");
  const sizes = fields.map(
    (field) => lines.find((line) => line.startsWith(`${field}:`)).match(/\d+/)[0],
  );
  return (sizes.reduce((sum, size) => sum + Number(size), 0) * 1024) / 1e6;
}
