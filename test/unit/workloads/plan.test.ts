import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { secretData } from "../../../src/kube/builtin.ts";
import { ownerMarks } from "../../../src/runtime/ownership/marks.ts";
import { Observed } from "../../../src/workloads/observed.ts";
import { verbatim } from "../../../src/workloads/render/pod.ts";
import { percentEncode } from "../../../src/workloads/render/values.ts";
import { disposableWith } from "../../../src/workloads/render/volumes.ts";
import { planDown, planUp } from "../../../src/workloads/rollout/plan.ts";
import { summarize } from "../../../src/workloads/rollout/summary.ts";
import { httpd, literal, outputOf, secret, volume } from "../../support/workloads.ts";
import { deploymentOf, owner, plan, rendered, running } from "./fixtures.ts";

const shop = { db: httpd(), cache: {}, web: { environment: { DB: outputOf("db", "host") } } };

test("independent workloads start together, and a reader of outputs after its producer", () => {
  expect(plan(shop).started).toEqual(["cache", "db"]);
  expect(plan(shop, running({ db: shop.db })).started).toEqual(["cache", "db", "web"]);
});

test("a dependency that is not ready holds back a new version, but not repair", () => {
  const edited = { ...shop, db: httpd(literal("new")) };
  expect(plan(edited, running(shop)).started).toContain("web");
  expect(
    plan({ ...edited, web: { ...shop.web, args: ["new"] } }, running(shop)).started,
  ).not.toContain("web");
});

test("a Valkey that is not ready holds back its readers", () => {
  const secrets = new Map([
    ["cache-connection", { metadata: { uid: "1" }, data: secretData({ url: "u" }) }],
  ]);
  const seen = new Observed([], [], secrets);
  const items = rendered({ a: { environment: { URL: outputOf("valkey:cache", "url") } } }, seen);
  const reason = (...unready) => planUp(items, seen, new Set(unready)).steps[0].status.reason;
  expect([reason("cache"), reason("other")]).toEqual(["ValkeyNotReady", "RollingOut"]);
});

test.each([
  [{ state: { waiting: { reason: "ErrImagePull" } } }, "ImagePullBackOff"],
  [
    {
      restartCount: 2,
      state: { waiting: { reason: "CrashLoopBackOff" } },
      lastState: { terminated: { exitCode: 3, message: "hunter2" } },
    },
    "CrashLoopBackOff",
  ],
])("a ready old Pod does not hide a broken new one %#", (container, reason) => {
  const [old, next] = [running({ a: {} }), running({ a: { args: ["new"] } })];
  next.pods[0].status = { containerStatuses: [container] };
  const health = summarize(
    plan({ a: { args: ["new"] } }, { objects: next.objects, pods: [...old.pods, ...next.pods] })
      .statuses,
  );
  expect(health).toMatchObject({ state: "stalled", reason });
  expect(health.message).not.toContain("hunter2");
});

test("pruning spares volumes, and files that old Pods still mount", () => {
  const before = running({
    a: httpd(),
    b: { persistence: volume("d", "/d", "delete-on-destroy") },
  });
  expect(plan({ a: {} }, before).pruned).toEqual(["Service/a", "Deployment/b"]);
});

test("a volume is never handed to another workload whose names happen to match", () => {
  const before = running({ a: { persistence: volume("b-c", "/d", "retain") } });
  expect(plan({ "a-b": { persistence: volume("c", "/d", "retain") } }, before)).toMatchObject({
    started: [],
    statuses: [{ reason: "Conflict" }],
  });
});

test("a dependency stops only once its dependents' Pods are gone, or lost", () => {
  const { objects, pods } = running(shop);
  const stopped = (now = 0) =>
    planDown(new Observed(objects, pods), now).stop.map((it) => it.metadata.name);
  expect(stopped()).toEqual(["cache", "web"]);
  const web = objects.at(-1);
  web.spec.replicas = web.status.replicas = 0;
  pods.at(-1).metadata.deletionTimestamp = "1970-01-01T00:00:00Z";
  expect(stopped()).toEqual(["cache"]);
  expect(stopped(60_000)).toEqual(["cache", "db"]);
});

test("the order of stopping holds across a workload with no Pods, and a cycle does not block it", () => {
  const chain = { db: {}, api: { dependsOn: { db: true } }, web: { dependsOn: { api: true } } };
  const { objects } = running(chain);
  const [db, api] = objects.filter(({ kind }) => kind === "Deployment");
  const stopped = () => planDown(new Observed(objects, []), 0).stop.map((it) => it.metadata.name);
  api.spec.replicas = api.status.replicas = 0;
  expect(stopped()).toEqual(["web"]);
  db.metadata.annotations["davit.dev/depends-on"] = "web";
  expect(stopped()).toEqual(["db", "web"]);
});

test("the revision follows a secret value, and cannot be worked out from the value alone", () => {
  const workloads = { a: { environment: { P: secret("s", "p") } } };
  const secrets = (uid, p) => new Map([["s", { metadata: { uid }, data: secretData({ p }) }]]);
  const revision = (uid, p, objects = []) =>
    rendered(workloads, new Observed(objects, [], secrets(uid, p)))[0].revision;
  expect(new Set([revision("1", "x"), revision("1", "y"), revision("2", "x")]).size).toBe(3);
  expect(revision("2", "x", running(workloads, secrets("1", "x")).objects)).toBe(
    revision("1", "x"),
  );
});

test("a claim's own mark yields to the spec only towards retain", () => {
  const claim = (name, retention) => ({
    metadata: {
      name,
      annotations: { ...ownerMarks(owner).annotations, "davit.dev/retention": retention },
    },
  });
  const isDisposable = disposableWith(owner, {
    a: { persistence: volume("d", "/d", "retain") },
    b: { persistence: volume("d", "/d", "delete-on-destroy") },
    broken: 1,
  });
  const claims = [
    claim("a-d", "delete-on-destroy"),
    claim("old-d", "delete-on-destroy"),
    claim("old-e", "retain"),
    claim("b-d", "retain"),
  ];
  expect(claims.map(isDisposable)).toEqual([false, true, false, false]);
});

test("a claim that holds another workload's data is not marked anew", () => {
  const { objects } = running({ "a-b": { persistence: volume("c", "/d", "retain") } });
  const seen = new Observed(objects, []);
  const next = { a: { persistence: volume("b-c", "/d", "delete-on-destroy") } };
  const [{ status, apply }] = planUp(rendered(next, seen), seen).steps;
  expect([status.reason, apply]).toEqual(["Conflict", []]);
});

test("hostPort publishes on the node, with no load balancer and no second Pod", () => {
  const workloads = {
    a: { exposure: "public", ports: { dns: { port: 53, protocol: "udp", publishedPort: 5353 } } },
  };
  const [item] = rendered(workloads, new Observed(), { networking: { publishWith: "hostPort" } });
  expect(item.supporting.map(({ draft }) => draft.spec.type)).toEqual(["ClusterIP"]);
  expect(deploymentOf(item).spec).toMatchObject({
    strategy: { type: "Recreate" },
    template: {
      spec: { containers: [{ ports: [{ containerPort: 53, hostPort: 5353, protocol: "UDP" }] }] },
    },
  });
});

test("encoding and escaping can be undone", async () => {
  const text = fc.oneof(
    fc.string({ unit: "grapheme" }),
    fc.string({ unit: fc.constantFrom("$", "(", ")", "A") }),
  );
  await fc.assert(
    fc.property(text, (it) => {
      const encoded = percentEncode(Buffer.from(it)).toString();
      expect(encoded).toMatch(/^[\w.~%-]*$/);
      expect(decodeURIComponent(encoded)).toBe(it);
      expect(
        verbatim(it).replace(/\$\$|\$\(\w*\)/g, (match) => (match === "$$" ? "$" : "expanded")),
      ).toBe(it);
    }),
    { seed: 1 },
  );
});

test("a renamed workload starts on the stack's volume only once its old Pod has gone", () => {
  const more = { volumes: { data: { sizeGiB: 1, retention: "retain" } } };
  const db = { mounts: { "/data": { volume: "data" } } };
  const old = deploymentOf(rendered({ db }, new Observed(), more)[0]).spec.template;
  const reasons = (workloads, pods) => {
    const seen = new Observed([], pods);
    return planUp(rendered(workloads, seen, more), seen).steps.map(({ status }) => status.reason);
  };
  const renamed = { database: db, web: {} };
  expect(reasons(renamed, [old]).map((it) => it === "VolumeInUse")).toEqual([true, false]);
  expect(reasons(renamed, [])).not.toContain("VolumeInUse");
  expect(reasons({ ...renamed, db }, [old])).not.toContain("VolumeInUse");
});
