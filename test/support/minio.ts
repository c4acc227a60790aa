// Real MinIO on loopback, from the toolchain.

import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePorts, ROOT } from "./command.ts";
import { eventually } from "./eventually.ts";

const MINIO = join(ROOT, ".tools/minio/bin/minio");
export const MINIO_KEYS = { AWS_ACCESS_KEY_ID: "davit", AWS_SECRET_ACCESS_KEY: "a-test-secret" };

export async function startMinio(env: Record<string, string> = {}) {
  if (!existsSync(MINIO)) throw new Error("MinIO is missing: run `make test-tools`");
  const folder = mkdtempSync(join(tmpdir(), "davit-minio-"));
  mkdirSync(join(folder, "data/davit"), { recursive: true });
  const address = `127.0.0.1:${freePorts(1)[0]}`;
  const settings = { bucket: "davit", endpoint: `http://${address}` };
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = MINIO_KEYS;
  const client = new Bun.S3Client({ ...settings, accessKeyId, secretAccessKey });
  let server: Bun.Subprocess<"ignore", "ignore", "pipe">;
  let log = "";
  const minio = {
    settings,
    client,
    log: () => log,
    async start() {
      server = Bun.spawn([MINIO, "server", "--address", address, join(folder, "data")], {
        env: {
          HOME: folder,
          MINIO_ROOT_USER: accessKeyId,
          MINIO_ROOT_PASSWORD: secretAccessKey,
          MINIO_UPDATE: "off",
          MINIO_BROWSER: "off",
          ...env,
        },
        stdio: ["ignore", "ignore", "pipe"],
      });
      void (async () => {
        for await (const chunk of server.stderr) log += Buffer.from(chunk);
      })();
      await eventually(() => client.list());
    },
    async stop() {
      server.kill("SIGKILL");
      await server.exited;
    },
    async [Symbol.asyncDispose]() {
      await minio.stop();
      rmSync(folder, { recursive: true });
    },
  };
  await minio.start();
  return minio;
}
