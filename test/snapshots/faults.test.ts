// Each fault leaves the sandbox whole, or where it was. test/unit/sandbox/snapshot/ kills a replica at every write.

import { expect, test } from "bun:test";
import { generateKeyPairSync, sign } from "node:crypto";
import { writeFileSync } from "node:fs";
import { $ } from "bun";
import { Sandbox } from "e2b";
import { davit as cli } from "../support/command.ts";
import { eventually, eventuallyPasses } from "../support/eventually.ts";
import { startMinio } from "../support/minio.ts";
import { patchPool, podsOf, untilWarm } from "../support/sandbox.ts";
import { outputOf, startRig } from "../support/sandbox-rig.ts";

async function withFiles(kind, megabytes, config) {
  const rig = await startRig(kind, config);
  await rig.pool("pool", {
    warm: 1,
    template: { spec: { containers: [{ name: "main", image: "localhost/busybox:1" }] } },
  });
  const sandbox = await rig.create("pool");
  const sum = await outputOf(
    sandbox,
    `dd if=/dev/urandom of=/work bs=1M count=${megabytes}; md5sum /work`,
  );
  return Object.assign(rig, {
    sandbox,
    async expectWhole() {
      await sandbox.connect();
      expect(await outputOf(sandbox, "md5sum /work")).toBe(sum);
    },
    problem: () => eventually(async () => (await rig.view(sandbox)).pauseProblem),
    moved: (kind) => rig.davit.metricOrZero("davit_sandbox_transfer_bytes_total", { kind }),
    [Symbol.asyncDispose]: () => rig.stop(),
  });
}

test("MinIO stops, a stored byte flips, and the pool's image changes", async () => {
  await using it = await withFiles("MinIO", 20);
  const { sandbox, minio } = it;
  await minio.stop();
  await expect(sandbox.createSnapshot()).rejects.toThrow("object store could not write");
  await sandbox.pause();
  expect(await it.problem()).toContain("object store could not write");
  await minio.start();
  await it.untilStored(sandbox);

  await minio.stop();
  await expect(sandbox.connect()).rejects.toThrow("object store could not read");
  await minio.start();
  const keys = await eventually(async () => (await it.keys()).length === 3 && it.keys());
  for (const key of [keys[0], keys[2]]) {
    const bytes = await it.read(key);
    await it.write(key, bytes.with(5000, bytes[5000] ^ 1));
    await expect(sandbox.connect()).rejects.toThrow("damaged");
    await it.write(key, bytes);
  }
  await it.untilStored(sandbox);

  await patchPool(it.namespace, "pool", {
    template: { spec: { containers: [{ name: "main", image: "localhost/busybox:2" }] } },
  });
  await eventually(async () =>
    (await untilWarm(it.namespace, "pool", 1))[0].spec.containers[0].image.endsWith(":2"),
  );
  await it.expectWhole();
  expect(await outputOf(sandbox, "cat /version")).toBe("1\n");
});

test("the folder is full, davit is killed in both transfers, and two replicas resume at once", async () => {
  await using it = await withFiles("a folder", 300);
  const { sandbox, directory } = it;
  await $`mount -t tmpfs -o size=12m tmpfs ${directory}`;
  try {
    await expect(sandbox.createSnapshot()).rejects.toThrow("object store is full");
    await eventuallyPasses(async () => expect(await it.keys()).toEqual([]));
  } finally {
    await $`umount --lazy ${directory}`;
  }

  const killDuring = async (kind, start) => {
    const before = await it.moved(kind);
    const cut = start().catch((error) => error);
    await eventually(async () => (await it.moved(kind)) > before, { everyMs: 5 });
    it.davit.signal("SIGKILL");
    await cut;
    await it.restart();
  };
  const rest = (action) => () =>
    it.davit.call("POST", `/v1/sandboxes/${sandbox.sandboxId}/${action}`);
  // The stream is cut, and the agent thaws the sandbox by itself.
  await killDuring("save", rest("snapshots"));
  await it.expectWhole();
  await killDuring("save", rest("pause"));
  await it.untilStored(sandbox);
  await killDuring("restore", rest("resume"));
  await it.expectWhole();

  await it.store(sandbox);
  await using other = await it.start();
  await Promise.all(
    [it.davit, other].map((replica) =>
      Sandbox.connect(sandbox.sandboxId, it.connectionTo(replica)),
    ),
  );
  expect(await podsOf(it.namespace, "pool", "davit.dev/sandbox-phase=running")).toHaveLength(1);
  await it.expectWhole();
});

test("limits are named, and a long transfer tells how far it is", async () => {
  await using it = await withFiles("a folder", 1, {
    sandbox: { snapshots: { maxSize: "2Mi", maxEntries: 50 } },
  });
  const { sandbox } = it;
  await outputOf(sandbox, "mkdir /many; cd /many; touch $(seq 60)");
  await expect(sandbox.createSnapshot()).rejects.toThrow("limit of 50 changed files");
  await outputOf(sandbox, "rm -r /many; cp /work /a; dd if=/dev/urandom of=/b bs=1M count=30");
  await sandbox.pause();
  expect(await it.problem()).toContain("limit of 2Mi (sandbox.snapshots.maxSize)");
  await it.expectWhole();

  await outputOf(sandbox, "rm /a /b");
  await it.store(sandbox);
  await patchPool(it.namespace, "pool", { maxReplicas: 0 });
  await untilWarm(it.namespace, "pool", 0);
  const reply = await fetch(`${it.connection.apiUrl}/v1/sandboxes/${sandbox.sandboxId}/resume`, {
    method: "POST",
    headers: { "x-api-key": it.connection.apiKey, accept: "application/x-ndjson" },
  });
  await patchPool(it.namespace, "pool", { maxReplicas: 5 });
  const lines = (await reply.text())
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect([lines[0], lines.at(-1).result.status]).toEqual([{ progress: { bytes: 0 } }, "Running"]);
});

test("a web-identity token opens the bucket, and the doctor says when it does not", async () => {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  using issuer = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    fetch: (_, { url }) =>
      Response.json({
        issuer: url.origin,
        jwks_uri: url.href,
        keys: [{ ...publicKey.export({ format: "jwk" }), kid: "a", alg: "RS256" }],
      }),
  });
  await using minio = await startMinio({
    MINIO_IDENTITY_OPENID_CONFIG_URL: issuer.url.href,
    MINIO_IDENTITY_OPENID_CLIENT_ID: "davit",
    MINIO_IDENTITY_OPENID_ROLE_POLICY: "readwrite",
  });
  const [roleArn] = await eventually(() => /arn:minio:[-\w:/]+/.exec(minio.log()));
  const [tokenFile, configFile] = ["token", "web-identity.yaml"].map(
    (name) => `${process.env.STATE}/${name}`,
  );
  const s3 = {
    ...minio.settings,
    webIdentity: { roleArn, tokenFile, endpoint: minio.settings.endpoint },
  };
  writeFileSync(configFile, JSON.stringify({ objectStore: { s3 } }));
  const verdictFor = async (aud) => {
    const claims = {
      iss: issuer.url.origin,
      sub: "davit",
      aud,
      exp: Math.floor(Date.now() / 1000) + 3600,
    };
    const text = [{ alg: "RS256", kid: "a" }, claims]
      .map((it) => Buffer.from(JSON.stringify(it)).toString("base64url"))
      .join(".");
    writeFileSync(
      tokenFile,
      `${text}.${sign("sha256", Buffer.from(text), privateKey).toString("base64url")}\n`,
    );
    return /.*Object store.*/.exec((await cli(["doctor", "--config", configFile])).stdout)[0];
  };
  await eventuallyPasses(async () => expect(await verdictFor("davit")).toStartWith("ok"));
  expect(await verdictFor("another")).toMatch(/^FAILED.*STS refused/);
});
