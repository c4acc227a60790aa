import { afterAll, beforeAll, expect, test } from "bun:test";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Deployments, PersistentVolumeClaims, Pods, Secrets } from "../../../src/kube/builtin.ts";
import { stackPart } from "../../../src/parts.ts";
import { Stacks } from "../../../src/stack/kind.ts";
import { Jobs } from "../../../src/workloads/jobs.ts";
import { installCrds, kube, kubectl, newNamespace, untilHealth } from "../../support/cluster.ts";
import { davit as cli, DAVIT, output, ROOT } from "../../support/command.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";
import { kubeconfigFor } from "../../support/part-login.ts";
import { folderWith, literal, registryOf, volume } from "../../support/workloads.ts";

const root = mkdtempSync(join(tmpdir(), "compose-"));
let davit;
beforeAll(async () => {
  await installCrds();
  davit = await startDavit({
    config: { controllers: ["stack"] },
    args: ["--kubeconfig", await kubeconfigFor(stackPart)],
  });
});
afterAll(async () => {
  await davit?.stop();
  rmSync(root, { recursive: true });
});

async function scene(cwd = root) {
  const namespace = await newNamespace("compose");
  const stack = (...args) => cli(["stack", ...args, "-n", namespace], { cwd });
  const children = [];
  return {
    namespace,
    stack,
    succeeds: (...args) => output([DAVIT, "stack", ...args, "-n", namespace], { cwd }),
    list: (kind) => kube.list(kind, { namespace }),
    sh: (id, script) =>
      kubectl(["exec", "-n", namespace, `deploy/${id}`, "--", "sh", "-c", script]),
    /** Starts a command that does not end, and gives a reader of what it has printed. */
    start(...args) {
      const child = Bun.spawn([DAVIT, "stack", ...args, "-n", namespace], { cwd, stdout: "pipe" });
      children.push(child);
      let text = "";
      void (async () => {
        for await (const chunk of child.stdout) text += Buffer.from(chunk);
      })();
      return () => text;
    },
    async [Symbol.asyncDispose]() {
      for (const child of children) child.kill();
      await kubectl(["delete", "stacks", "--all", "-n", namespace, "--wait=false"]);
    },
  };
}

test.concurrent("a compose file of three services comes up in order, and serves its page here", async () => {
  const folder = folderWith(root, { ".env": "DB_PASSWORD=hunter2\n" });
  cpSync(join(ROOT, "examples/compose"), folder, { recursive: true });
  await using s = await scene(folder);
  expect(await s.succeeds("plan")).toMatch(
    /Deployment +db\n[\s\S]*Job +migrate-\w+ +after db[\s\S]*web +after migrate/,
  );
  expect(await s.succeeds("up", "compose.yaml")).toMatch(
    /db +Ready[\s\S]*migrate +Ready[\s\S]*web +Ready/,
  );

  const [forwarded, followed] = [s.start("forward"), s.start("logs", "web", "--follow")];
  const [, address] = await eventually(() => /web:80 +(\S+)/.exec(forwarded()));
  const get = (path) => fetch(`http://${address}${path}`, { signal: AbortSignal.timeout(20_000) });
  const page = async (path) => (await get(path)).text();
  expect(address).toBe("127.0.0.1:8080");
  expect(await page("/")).toContain("Guestbook");
  // The script reaches the database by name, on a port that the file never mentions.
  expect(await page("/cgi-bin/visit")).toBe("visit 1, after 1 migration\n");
  expect(await s.succeeds("logs", "guestbook")).toMatch(
    /^db +\| .*Ready to accept[\s\S]*^migrate \| 1$/m,
  );
  const visible = await kubectl([
    "get",
    "-n",
    s.namespace,
    "stacks,deploy,jobs,pods,cm,events",
    "-o",
    "json",
  ]);
  expect(visible + davit.log()).not.toContain("hunter2");

  await s.sh("web", "head -c 5000000 /dev/urandom >/www/large");
  const digest = Bun.SHA256.hash(await (await get("/large")).bytes(), "hex");
  expect(await s.sh("web", "sha256sum /www/large")).toStartWith(digest);

  expect(await s.succeeds("plan")).toContain("no changes");
  const uids = async (kind) => (await s.list(kind)).map(({ metadata }) => metadata.uid);
  const [jobs, secrets] = [await uids(Jobs), await uids(Secrets)];
  await s.succeeds("up");
  expect(await uids(Secrets)).toEqual(secrets);
  writeFileSync(join(folder, "site/new.html"), "new");
  await s.succeeds("up");
  expect(await page("/new.html")).toBe("new");
  expect(await page("/cgi-bin/visit")).toBe("visit 2, after 1 migration\n");
  expect([await uids(Jobs), (await uids(Secrets)).length]).toEqual([jobs, secrets.length]);
  await eventually(
    async () => (await get("/absent")).status === 404 && /^web \| .*response:404/m.test(followed()),
  );

  // The migration is not run again, and the order holds across it.
  await s.succeeds("down");
  await s.succeeds("up");
  const pods = (await s.list(Pods)).filter(({ metadata }) => !metadata.deletionTimestamp);
  const [db, web] = ["db-", "web-"].map((name) =>
    pods.find((it) => it.metadata.name.startsWith(name)),
  );
  const { lastTransitionTime } = db.status.conditions.find(({ type }) => type === "Ready");
  expect(Date.parse(web.metadata.creationTimestamp)).toBeGreaterThanOrEqual(
    Date.parse(lastTransitionTime),
  );

  await s.succeeds("destroy", "--yes");
  expect((await s.list(PersistentVolumeClaims)).map((it) => it.metadata.name)).toEqual([
    "guestbook-data",
  ]);
  expect(await s.list(Jobs)).toEqual([]);
});

test.concurrent("users can write to shared volumes and folders, and up runs a failed job again", async () => {
  const folder = folderWith(root, {
    "bin/setup": "#!/bin/sh\ntest -e /shared/tried || { touch /shared/tried; exit 3; }\n",
    token: "t",
    "compose.yaml": `services:
  setup:
    image: localhost/busybox:1
    user: "1000"
    entrypoint: /tools/setup
    volumes: ["shared:/shared", "./bin:/tools"]
  app:
    image: localhost/busybox:1
    user: "1000"
    stop_grace_period: 1s
    volumes: ["shared:/shared", "./bin:/tools", "./state:/state", "seeded:/usr/bin"]
    tmpfs: /scratch
    secrets: [{source: token, mode: 0444}]
    depends_on: {setup: {condition: service_completed_successfully}}
volumes: {shared: , seeded: }
secrets: {token: {file: token}}
`,
  });
  await using s = await scene(folder);
  await s.succeeds("up", "--no-wait");
  const ref = { namespace: s.namespace, name: "shop" };
  const { health } = await untilHealth(Stacks, ref, { state: "stalled", reason: "JobFailed" });
  expect(health.message).toContain("exited with code 3");
  expect(await s.list(Deployments)).toEqual([]);
  await s.succeeds("up");
  const script =
    "ls -A /shared /usr/bin; touch /shared/a /tools/a /state/a /scratch/a /usr/bin/a; id -u; cat /run/secrets/token";
  expect(await s.sh("app", script)).toBe("/shared:\ntried\n\n/usr/bin:\nenv\n1000\nt");
});

test.concurrent("a script runs on a volume that looks empty, a scaler is left alone, and a new name takes over", async () => {
  await using s = await scene();
  const put = (name, workloads) =>
    kube.apply(Stacks, {
      metadata: { namespace: s.namespace, name },
      spec: { workloads: registryOf(workloads), podDefaults: { terminationGracePeriodSeconds: 1 } },
    });
  const db = {
    command: ["/start"],
    files: { "/start": literal("#!/bin/sh\necho ran >>/volume/runs; exec sleep inf\n") },
    user: { uid: 999 },
    health: { kind: "command", command: ["test", "-e", "/volume/runs"] },
    persistence: volume("data", "/volume", "retain"),
  };
  const old = await put("old", { db, web: {} });
  await untilHealth(Stacks, old.metadata);
  const [claim] = await s.list(PersistentVolumeClaims);
  const disk = await kubectl([
    "get",
    "pv",
    claim.spec.volumeName,
    "-o",
    "jsonpath={.spec.local.path}",
  ]);
  await output(["mkdir", join(disk, "lost+found")]);
  expect(await s.sh("db", "ls -A /volume")).toBe("runs\n");

  const labelled = async () => (await s.list(PersistentVolumeClaims))[0].metadata.labels;
  await kube.patch(PersistentVolumeClaims, claim.metadata, { metadata: { labels: null } });
  await eventuallyPasses(async () => expect(await labelled()).toEqual(claim.metadata.labels));

  const readyPods = () =>
    kubectl([
      "get",
      "-n",
      s.namespace,
      "stack/old",
      "-o",
      "jsonpath={.status.workloads[1].replicas}",
    ]);
  await kubectl(["scale", "-n", s.namespace, "deploy/web", "--replicas=2"]);
  await eventuallyPasses(async () => expect(await readyPods()).toBe("2/2"));
  expect((await s.list(Deployments))[1].spec.replicas).toBe(2);

  await s.succeeds("destroy", "old", "--yes");
  await eventuallyPasses(async () => expect(await s.list(Pods)).toEqual([]));
  const renamed = await put("new", { db });
  const { health } = await untilHealth(Stacks, renamed.metadata, {
    state: "stalled",
    reason: "Conflict",
  });
  await kubectl(/run: kubectl (.*)/.exec(health.message)[1].split(" "));
  await untilHealth(Stacks, renamed.metadata);
  await eventuallyPasses(async () =>
    expect(await s.sh("db", "cat /volume/runs")).toBe("ran\nran\n"),
  );
});
