import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import {
  ConfigMaps,
  Deployments,
  Ingresses,
  PersistentVolumeClaims,
  Pods,
  Secrets,
  Services,
  secretData,
} from "../../../src/kube/builtin.ts";
import { stackPart } from "../../../src/parts.ts";
import { ownerReference } from "../../../src/runtime/ownership/marks.ts";
import { Stacks } from "../../../src/stack/kind.ts";
import { ValkeyFailovers } from "../../../src/valkey/failover/kind.ts";
import { HttpRoutes } from "../../../src/workloads/gateway-api.ts";
import { Observed } from "../../../src/workloads/observed.ts";
import { render } from "../../../src/workloads/render/render.ts";
import {
  apply,
  installCrds,
  kube,
  kubectl,
  newNamespace,
  STATE,
  untilHealth,
} from "../../support/cluster.ts";
import { davit as cli, ROOT } from "../../support/command.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";
import { installGatewayApi } from "../../support/gateway-api.ts";
import { kubeconfigFor } from "../../support/part-login.ts";
import { GATEWAY, pageAt, startTraefik } from "../../support/traefik.ts";
import {
  credential,
  httpd,
  literal,
  outputOf,
  registryOf,
  secret,
  supabase,
  template,
  volume,
} from "../../support/workloads.ts";

let davit;
beforeAll(async () => {
  await installCrds();
  davit = await startDavit({
    config: { controllers: ["stack"] },
    args: ["--kubeconfig", await kubeconfigFor(stackPart)],
  });
});
afterAll(() => davit?.stop());

async function scene(labels?: Record<string, string>) {
  const namespace = await newNamespace("stack", labels);
  const ref = { namespace, name: "shop" };
  const spec = (workloads, { podDefaults = {}, ...more } = {}) => ({
    workloads: registryOf(workloads),
    podDefaults: { terminationGracePeriodSeconds: 1, ...podDefaults },
    ...more,
  });
  const podOf = async (id) =>
    (await kube.list(Pods, { namespace, labelSelector: `davit.dev/workload=${id}` })).find(
      (pod) => !pod.metadata.deletionTimestamp,
    );
  return {
    namespace,
    ref,
    podOf,
    manifest: (workloads, more?) =>
      JSON.stringify({
        apiVersion: "davit.dev/v1alpha1",
        kind: "Stack",
        metadata: ref,
        spec: spec(workloads, more),
      }),
    put: (workloads, more?) => kube.apply(Stacks, { metadata: ref, spec: spec(workloads, more) }),
    putSecret: (name, values) =>
      kube.apply(Secrets, { metadata: { namespace, name }, data: secretData(values) }),
    get: (kind, name) => kube.get(kind, { namespace, name }),
    names: async (kind) =>
      (await kube.list(kind, { namespace }))
        .filter((it) => !it.metadata.deletionTimestamp)
        .map((it) => it.metadata.name),
    sh: async (id, script) =>
      kubectl(["exec", "-n", namespace, (await podOf(id)).metadata.name, "--", "sh", "-c", script]),
    stack: (args, stdin?) => cli(["stack", ...args, "-n", namespace], { stdin }),
    [Symbol.asyncDispose]: async () =>
      void (await kubectl(["delete", "stacks", "--all", "-n", namespace, "--wait=false"])),
  };
}

const AWKWARD = "$(HOME) $$ $ \\ \" ' \n\t\u007f\u0085\u2028\ufeff é 🚀 ";
const PASSWORD = "p@ss/w:rd $(X)";

test("values reach the process byte for byte, and a change rolls exactly its readers", async () => {
  await using s = await scene();
  const workloads = (page) => ({
    db: {
      ...httpd(literal(page)),
      ports: { http: { port: 8080 }, stats: { port: 8080, protocol: "udp" } },
      health: { kind: "http", port: 8080, path: "/" },
    },
    app: {
      command: ["sh", "-c", 'printf %s "$1" >/tmp/arg; trap exit TERM; sleep inf & wait'],
      args: ["sh", AWKWARD],
      health: { kind: "command", command: ["sh", "-c", "test $$ -gt 0 && test -e /tmp/arg"] },
      resources: { cpuMillis: 10, memoryMiB: 16 },
      environment: {
        PLAIN: literal(AWKWARD),
        plain: literal(""),
        KEY: credential("APP_KEYS", "key"),
        CACHE: outputOf("valkey:cache", "url"),
        DB: outputOf("service:db", "endpoint"),
        URL: template(
          literal("db://u:"),
          { ...secret("app-secrets", "password"), encode: "url" },
          literal("@"),
          outputOf("db", "host"),
        ),
      },
      files: {
        "/etc/app/plain": literal(`${AWKWARD}\0`),
        "/etc/app/binary": secret("app-keys", "binary"),
      },
    },
  });
  const binary = Uint8Array.of(0, 255, 254, 10);
  await s.putSecret("app-keys", { key: AWKWARD, binary });
  await s.putSecret("cache-connection", { url: "redis://cache" });
  await s.put(workloads("one"));
  const waiting = await untilHealth(Stacks, s.ref, {
    state: "reconciling",
    reason: "SecretNotFound",
  });
  expect(waiting.health.message).toContain("app-secrets");
  await s.putSecret("app-secrets", { password: PASSWORD });
  await untilHealth(Stacks, s.ref);

  const hex = async (script) =>
    (await s.sh("app", `${script} | od -An -v -tx1`)).replace(/\s/g, "");
  const awkward = Buffer.from(AWKWARD).toString("hex");
  expect(
    await hex('{ printf %s "$PLAIN$KEY"; cat /tmp/arg /etc/app/plain /etc/app/binary; }'),
  ).toBe(`${awkward.repeat(4)}0000fffe0a`);
  expect(await s.sh("app", 'echo "$URL $CACHE [$plain]"; env | grep -c ^DB_PORT || true')).toBe(
    `db://u:p%40ss%2Fw%3Ard%20%24%28X%29@db.${s.namespace}.svc redis://cache []\n0\n`,
  );
  expect(await eventually(() => s.sh("app", "timeout 2 wget -qO- http://$DB/"))).toBe("one");
  const visible = await kubectl([
    "get",
    "-n",
    s.namespace,
    "stacks,deploy,pods,cm,events",
    "-o",
    "json",
  ]);
  expect(visible + davit.log()).not.toMatch(/p@ss|p%40ss|redis:\/\/cache/);

  const uids = async () => [
    (await s.podOf("db")).metadata.uid,
    (await s.podOf("app")).metadata.uid,
  ];
  const [db, app] = await uids();
  await s.putSecret("app-keys", { key: AWKWARD, binary, unread: "x" });
  await s.put(workloads("two"));
  await untilHealth(Stacks, s.ref);
  const [newDb, sameApp] = await uids();
  expect([newDb === db, sameApp === app]).toEqual([false, true]);
  await s.putSecret("app-secrets", { password: "new" });
  await eventuallyPasses(async () =>
    expect(await s.sh("app", "echo $URL")).toStartWith("db://u:new@"),
  );
  await untilHealth(Stacks, s.ref);
  expect((await uids())[0]).toBe(newDb);

  // A new process has no memory of what it applied, and still must write nothing.
  await using second = await startDavit({
    config: { controllers: ["stack"], namespace: "default" },
  });
  await eventually(
    async () =>
      (await second.metric("controller_runtime_reconcile_total", { controller: "stack" })) > 0,
  );
  expect(await second.writes()).toBe(0);
});

test("seeds once, stops dependents first, and keeps retained data for the next stack", async () => {
  await using s = await scene();
  await s.putSecret("token", { value: PASSWORD });
  const workloads = {
    db: {
      command: ["sh", "-c", "trap exit TERM; sleep inf & wait"],
      persistence: {
        ...volume("conf", "/usr/bin", "retain", { seed: "image" }),
        ...volume("scratch", "/scratch", "delete-on-destroy"),
      },
    },
    web: { dependsOn: { db: true }, environment: { TOKEN: secret("token", "value") } },
  };
  const manifest = s.manifest(workloads);
  const planned = await s.stack(["plan", "-"], manifest);
  expect(planned.stdout).toMatch(/create +Deployment +db\n(.*\n)*.*Deployment +web +after db/);
  expect(await s.names(Stacks)).toEqual([]);
  expect(await s.stack(["up", "-"], manifest)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/web +Waiting[\s\S]*db +Ready[\s\S]*web +Ready/),
  });
  expect((await s.stack(["status", "shop"])).stdout).toMatch(/└─ web +✓ Ready +1\/1 +db/);
  expect((await s.stack(["plan", "-"], manifest)).stdout).toContain("no changes");
  const edited = s.manifest({
    ...workloads,
    web: { environment: { TOKEN: template(secret("token", "value"), literal("!")) } },
  });
  const { stdout } = await s.stack(["plan", "-"], edited);
  expect(stdout).toMatch(/Deployment +web +\[interrupts service\]/);
  expect(stdout).not.toContain(PASSWORD);
  expect(await s.sh("db", "ls /usr/bin; rm /usr/bin/env; echo mine >/usr/bin/data")).toBe("env\n");

  await kube.delete(Secrets, await s.get(Secrets, "token"));
  expect((await s.stack(["down", "shop"])).stdout).toMatch(/web +Stopped[\s\S]*db +Stopped/);
  await eventuallyPasses(async () => expect(await s.names(Pods)).toEqual([]));
  expect(await s.names(PersistentVolumeClaims)).toEqual(["db-conf", "db-scratch"]);

  const refused = await s.stack(["destroy", "shop"], "no\n");
  expect(refused).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/db-scratch +\[DELETES DATA\]/),
  });
  expect(await s.names(Stacks)).toEqual(["shop"]);
  expect((await s.stack(["destroy", "shop"], "shop\n")).code).toBe(0);
  expect(await s.names(PersistentVolumeClaims)).toEqual(["db-conf"]);
  expect(await s.names(Deployments)).toEqual([]);

  await s.put({ db: workloads.db }, { podDefaults: { seedShellImage: "localhost/busybox:2" } });
  await untilHealth(Stacks, s.ref);
  expect(await s.sh("db", "ls /usr/bin; cat /usr/bin/data")).toBe("data\nmine\n");
});

test("repairs drift, prunes, and shows a broken rollout, in a restricted namespace", async () => {
  await using s = await scene({ "pod-security.kubernetes.io/enforce": "restricted" });
  const fit = {
    podDefaults: { securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 } },
  };
  const web = { ...httpd(), health: { kind: "tcp", port: 8080 } };
  await s.put(
    {
      web,
      extra: {
        ...httpd(),
        persistence: volume("data", "/usr/bin", "delete-on-destroy", { seed: "image" }),
      },
    },
    fit,
  );
  await untilHealth(Stacks, s.ref);
  await s.put({ web }, fit);
  await eventuallyPasses(async () =>
    expect([await s.names(Deployments), await s.names(Services)]).toEqual([["web"], ["web"]]),
  );
  expect(await s.names(PersistentVolumeClaims)).toEqual(["extra-data"]);

  await kubectl(["set", "env", "-n", s.namespace, "deploy/web", "ADDED=1"]);
  await kubectl(["delete", "-n", s.namespace, "service/web", "configmap/web-davit-files"]);
  await eventuallyPasses(async () => {
    expect((await s.get(Deployments, "web")).spec.template.spec.containers[0].env).toBeUndefined();
    expect([
      await s.get(Services, "web"),
      await s.get(ConfigMaps, "web-davit-files"),
    ]).not.toContain(undefined);
  });

  const before = await s.get(Deployments, "web");
  await s.put({ a: { dependsOn: { b: true } }, b: { dependsOn: { a: true, c: true } } }, fit);
  const { health } = await untilHealth(Stacks, s.ref, { state: "stalled", reason: "InvalidSpec" });
  for (const problem of ['no workload "c"', "a -> b -> a"])
    expect(health.message).toContain(problem);
  expect((await s.get(Deployments, "web")).spec).toEqual(before.spec);

  const broken = { ...web, artifact: { kind: "image", image: "localhost/absent:1" } };
  expect(await s.stack(["up", "-"], s.manifest({ web: broken }, fit))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("ImagePullBackOff: web"),
  });
  expect((await s.get(Deployments, "web")).status.availableReplicas).toBeGreaterThan(0);

  await s.put({ web: { ...web, persistence: volume("data", "/data", "retain") } }, fit);
  await untilHealth(Stacks, s.ref);
  expect((await s.get(Deployments, "web")).spec.strategy).toEqual({ type: "Recreate" });
});

test("a stranger's object is a conflict, and a volume that binds late holds up nothing", async () => {
  await using s = await scene();
  const theirs = await kube.create(Services, {
    metadata: { namespace: s.namespace, name: "web" },
    spec: { ports: [{ port: 1 }] },
  });
  const workloads = { web: httpd(), db: { persistence: volume("data", "/data", "retain") } };
  const late = { storageClassName: s.namespace };
  await apply(
    s.namespace,
    {
      apiVersion: "storage.k8s.io/v1",
      kind: "StorageClass",
      metadata: { name: s.namespace },
      provisioner: "kubernetes.io/no-provisioner",
      volumeBindingMode: "WaitForFirstConsumer",
    },
    {
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name: s.namespace },
      spec: {
        ...late,
        accessModes: ["ReadWriteOnce"],
        capacity: { storage: "1Gi" },
        hostPath: { path: join(STATE, "volumes", s.namespace), type: "DirectoryOrCreate" },
      },
    },
  );
  expect(await s.stack(["plan", "-"], s.manifest(workloads, late))).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/conflict +Service +web/),
  });
  await s.put(workloads, late);
  await untilHealth(Stacks, s.ref, { state: "stalled", reason: "Conflict" });
  await eventuallyPasses(async () =>
    expect((await s.get(Stacks, "shop")).status.workloads[0]).toMatchObject({
      id: "db",
      state: "Ready",
    }),
  );
  expect((await s.stack(["destroy", "shop", "--yes"])).code).toBe(0);
  expect(await s.get(Services, "web")).toEqual(theirs);
});

test("public workloads get a load balancer, an Ingress or an HTTPRoute", async () => {
  await using s = await scene();
  const idle = { ...httpd(), exposure: "public", replicas: 0 };
  const workloads = {
    web: idle,
    api: { ...idle, ports: { http: { port: 8080, publishedPort: 18080 } } },
  };
  await s.put(workloads);
  await untilHealth(Stacks, s.ref);
  expect((await s.get(Services, "web")).spec.type).toBe("LoadBalancer");
  const balancer = await s.get(Services, "api-public");
  expect(balancer.spec).toMatchObject({
    type: "LoadBalancer",
    ports: [{ port: 18080, targetPort: 8080 }],
  });
  await kube.patch(
    Services,
    balancer.metadata,
    { status: { loadBalancer: { ingress: [{ ip: "192.0.2.1" }] } } },
    { subresource: "status" },
  );
  await eventuallyPasses(async () =>
    expect((await s.get(Stacks, "shop")).status.workloads[0].outputs.endpoint).toBe(
      "192.0.2.1:18080",
    ),
  );

  await s.put(workloads, { networking: { domain: "shop.test" } });
  await untilHealth(Stacks, s.ref);
  const ingresses = await kube.list(Ingresses, { namespace: s.namespace });
  expect(ingresses.map((it) => it.spec.rules[0].host)).toEqual(["api.shop.test", "web.shop.test"]);
  expect((await s.get(Services, "web")).spec.type).toBe("ClusterIP");

  await installGatewayApi();
  await s.put(workloads, { networking: { domain: "shop.test", gateway: { name: "edge" } } });
  await untilHealth(Stacks, s.ref);
  expect((await s.get(HttpRoutes, "web")).spec.hostnames).toEqual(["web.shop.test"]);
  await eventuallyPasses(async () => expect(await s.names(Ingresses)).toEqual([]));
});

test("the API server accepts a nine-service stack, and all that it renders to", async () => {
  await using s = await scene();
  const stack = await kube.create(Stacks, {
    metadata: s.ref,
    spec: { workloads: supabase(), suspend: true },
  });
  expect(stack.spec.workloads).toEqual(supabase());
  const rendered = render(
    stack.spec,
    { owner: stack, namespace: s.namespace, ownerReferences: [ownerReference(stack)] },
    new Observed(),
  );
  for (const { resource, draft } of rendered.flatMap((it) => [...it.supporting, ...it.runtime]))
    await kube.create(resource, draft, { dryRun: true });
  await expect(s.put({ web: { health: { kind: "http", port: 1 } } })).rejects.toThrow("health");
});

test("a request reaches a public workload through an Ingress, and through a Gateway", async () => {
  await using s = await scene();
  await installGatewayApi();
  const traefik = await startTraefik();
  try {
    const web = { ...httpd(literal("public")), exposure: "public" };
    for (const networking of [{ domain: "a.ws.test" }, { domain: "b.ws.test", gateway: GATEWAY }]) {
      await s.put({ web }, { networking });
      const { status } = await untilHealth(Stacks, s.ref);
      expect(await pageAt(`${status.workloads[0].outputs.endpoint}:${traefik.web}`)).toBe("public");
    }
    expect(await s.names(Ingresses)).toEqual([]);
  } finally {
    traefik.stop();
  }
});

test("the example comes up", async () => {
  await using s = await scene();
  expect(await s.stack(["up", join(ROOT, "examples/stack.yaml")])).toMatchObject({ code: 0 });
  expect(await s.sh("web", "echo $DB_URL")).toBe(`redis://db.${s.namespace}.svc:6379\n`);
});

test("a workload waits for its Valkey, and logs in with no password typed", async () => {
  await using s = await scene();
  await using _valkey = await startDavit({ config: { controllers: ["valkey"] } });
  await s.put({
    app: {
      artifact: { kind: "image", image: "localhost/valkey:9" },
      command: ["sh", "-c", "trap exit TERM; sleep inf & wait"],
      environment: { URL: outputOf("valkey:cache", "url") },
    },
  });
  await untilHealth(Stacks, s.ref, { state: "reconciling", reason: "ValkeyNotFound" });
  await apply(s.namespace, {
    apiVersion: "davit.dev/v1alpha1",
    kind: "ValkeyFailover",
    metadata: { name: "cache" },
    spec: { image: "localhost/valkey:9", replicas: 0 },
  });
  await untilHealth(Stacks, s.ref);
  // The wait may be too short to catch in the status, but it leaves an Event.
  expect(await kubectl(["get", "events", "-n", s.namespace])).toContain("ValkeyNotReady");
  await eventuallyPasses(async () =>
    expect(await s.sh("app", 'valkey-cli --no-auth-warning -u "$URL" ping')).toBe("PONG\n"),
  );

  // It serves, though it is not as specified, so its dependents go on.
  const cache = { namespace: s.namespace, name: "cache" };
  await kube.patch(ValkeyFailovers, cache, { spec: { config: { port: 1 } } });
  const { status } = await untilHealth(ValkeyFailovers, cache, { state: "stalled" });
  expect(status.conditions.at(-1)).toMatchObject({ type: "Available", status: "True" });
  await s.put({ later: { environment: { URL: outputOf("valkey:cache", "url") } } });
  await untilHealth(Stacks, s.ref);
  await kubectl(["delete", "-n", s.namespace, "valkeyfailover/cache", "--wait=false"]);
});

test("a stack whose status would not fit beside its spec gets a short one", async () => {
  await using s = await scene();
  const waiting = (i) => [
    `w${i}-${"w".repeat(200)}`,
    { environment: { KEY: secret("s".repeat(200), "key") } },
  ];
  const workloads = Object.fromEntries(Array.from({ length: 1000 }, (_, i) => waiting(i)));
  const padding = { files: { "/a": literal("x".repeat(280_000)) }, replicas: 0 };
  await s.put({ ...workloads, [waiting(0)[0]]: padding });
  const { status, health } = await untilHealth(Stacks, s.ref, { state: "reconciling" });
  expect([status.workloads, health.message]).toEqual([
    undefined,
    expect.stringContaining("too large"),
  ]);
  const huge = s.manifest(Object.fromEntries([..."abcde"].map((id) => [id, padding])));
  expect((await s.stack(["up", "-"], huge)).stderr).toContain(
    "larger than the limit of 1200000 bytes",
  );
});

test("names why a workload cannot run, and an orphaning delete removes nothing", async () => {
  await using s = await scene();
  const workloads = (sizeGiB) => ({
    crash: { command: ["sh", "-c", "exit 3"] },
    typo: { command: ["no-such-program"] },
    seed: { persistence: volume("data", "/absent", "delete-on-destroy", { seed: "image" }) },
    full: { replicas: 0, persistence: volume("data", "/data", "delete-on-destroy", { sizeGiB }) },
  });
  const reports = (id, reason, text) =>
    eventuallyPasses(async () =>
      expect(
        (await s.get(Stacks, "shop")).status.workloads.find((it) => it.id === id),
      ).toMatchObject({ state: "Failed", reason, message: expect.stringContaining(text) }),
    );
  await s.put(workloads(1));
  await Promise.all([
    reports("crash", "CrashLoopBackOff", "exits with code 3"),
    reports("typo", "RunContainerError", "no-such-program"),
    reports("seed", "SeedFailed", "/absent is not a folder in the image"),
  ]);
  await s.put(workloads(2));
  await reports("full", "Refused", "resize");

  await kubectl(["delete", "-n", s.namespace, "stack/shop", "--cascade=orphan"]);
  expect(await s.names(Deployments)).toEqual(["crash", "full", "seed", "typo"]);
  expect(await s.names(PersistentVolumeClaims)).toEqual(["full-data", "seed-data"]);
  await kubectl(["delete", "-n", s.namespace, "deployments", "--all"]);
});
