import { expect, test } from "bun:test";
import { validate } from "../../../src/lib/validation.ts";
import { ownerMarks } from "../../../src/runtime/ownership/marks.ts";
import { stackSpec } from "../../../src/stack/kind.ts";
import { Observed } from "../../../src/workloads/observed.ts";
import { RenderMemo } from "../../../src/workloads/render/memo.ts";
import { render } from "../../../src/workloads/render/render.ts";
import { disposableWith } from "../../../src/workloads/render/volumes.ts";
import { httpd, literal, outputOf, registryOf, volume } from "../../support/workloads.ts";
import { deploymentOf, owner, plan, rendered, running } from "./fixtures.ts";

const podOf = (item) => deploymentOf(item).spec.template.spec;
const isValid = (workloads) => validate(stackSpec, { workloads: registryOf(workloads) }).ok;

test("a file that is the command can be run, and others have the mode that is given", () => {
  const files = { "/a": literal(""), "/b": literal(""), "/run": literal("") };
  const [item] = rendered({ a: { command: ["/run"], files, fileModes: { "/b": "0400" } } });
  const modes = podOf(item).volumes[0].configMap.items.map(({ mode }) => mode);
  expect(modes).toEqual([undefined, 0o400, 0o755]);
});

test("an autoscaler's count stays, unless the workload has replicas or a volume", () => {
  const wanted = (workload, present) => {
    const { objects } = running({ a: workload });
    objects.at(-1).spec.replicas = present;
    const [item] = rendered({ a: workload }, new Observed(objects));
    return [deploymentOf(item).spec.replicas, item.replicas];
  };
  expect(wanted({}, 3)).toEqual([undefined, 3]);
  expect(wanted({}, 0)).toEqual([1, 1]);
  expect(wanted({ replicas: 2 }, 3)).toEqual([2, 2]);
  expect(wanted({ persistence: volume("d", "/d", "retain") }, 3)).toEqual([1, 1]);
});

test("a new volume looks empty and is its user's; an older one is mounted as it always was", () => {
  const workloads = { db: { persistence: volume("d", "/d", "retain", { seed: "image" }) } };
  const podDefaults = { securityContext: { runAsUser: 999 } };
  const shape = (item) => {
    const { initContainers, containers, securityContext } = podOf(item);
    const folders = [...initContainers, ...containers].map((it) => it.volumeMounts[0].subPath);
    return [...folders, securityContext.fsGroup];
  };
  const { objects } = running(workloads);
  const [fresh] = rendered(workloads, new Observed(), { podDefaults });
  const [old] = rendered(workloads, new Observed(objects), { podDefaults });
  expect(shape(fresh)).toEqual(["data", "data", 999]);
  expect(shape(old)).toEqual([undefined, undefined, undefined]);
  objects[0].metadata.annotations["davit.dev/folder"] = "data";
  expect(podOf(rendered(workloads, new Observed(objects), { podDefaults })[0])).toEqual(
    podOf(fresh),
  );

  const workspace = { owner: { ...owner, kind: "WorkspaceDeployment" }, namespace: "ns" };
  const [home] = render(
    { workloads: registryOf(workloads), podDefaults },
    workspace,
    new Observed(),
  );
  expect(shape(home)).toEqual([undefined, undefined, undefined]);
});

test("one port can be published for TCP and for UDP", () => {
  const dns = { port: 53, publishedPort: 53 };
  const workloads = {
    a: { exposure: "public", ports: { tcp: dns, udp: { ...dns, protocol: "udp" } } },
  };
  expect(isValid(workloads)).toBe(true);
  expect(rendered(workloads)[0].supporting[0].draft.spec.ports).toHaveLength(2);
});

test("workloads that read each other's endpoint start together, and their readers after them", () => {
  const reading = (id) => ({ ...httpd(), environment: { PEER: outputOf(id, "endpoint") } });
  const workloads = { a: reading("b"), b: reading("a"), c: reading("a") };
  expect(isValid(workloads)).toBe(true);
  expect(plan(workloads).started).toEqual(["a", "b"]);
  expect(podOf(rendered(workloads)[0]).containers[0].env[0].value).toBe("b.ns.svc:8080");
  expect(plan({ ...workloads, a: { ...workloads.a, dependsOn: { b: true } } }).started).toEqual([
    "b",
  ]);
});

test("a Service that becomes headless is made anew", () => {
  const next = { a: { ...httpd(), hostnames: ["a", "alias"] } };
  expect(rendered(next)[0].supporting.map(({ draft }) => draft.spec.clusterIP)).toEqual([
    "None",
    "None",
  ]);
  expect(plan(next, running({ a: httpd() })).pruned).toEqual(["Service/a"]);
  expect(plan(next, running(next)).pruned).toEqual([]);
});

test("only Pods that share a volume are kept on one node", () => {
  const mounting = (id) => ({ mounts: { "/d": { volume: id } } });
  const size = { sizeGiB: 1, retention: "retain" };
  const items = rendered({ a: mounting("x"), b: mounting("x"), c: mounting("y") }, new Observed(), {
    volumes: { x: size, y: size },
  });
  expect(items.map((it) => it.supporting[0].draft.metadata.name)).toEqual([
    "shop-x",
    "shop-x",
    "shop-y",
  ]);
  expect(items.map((it) => podOf(it).affinity !== undefined)).toEqual([true, true, false]);
});

test("a stack's own volume is saved by a last-minute retain", () => {
  const annotations = {
    ...ownerMarks(owner).annotations,
    "davit.dev/retention": "delete-on-destroy",
  };
  const goes = (retention) =>
    disposableWith(owner, {}, { x: { retention } })({ metadata: { name: "shop-x", annotations } });
  expect([goes("retain"), goes("delete-on-destroy")]).toEqual([false, true]);
});

test("a route leads only to ready Pods, even if the workload's name leads to all", () => {
  const workloads = { a: { ...httpd(), hostnames: ["a"], exposure: "public" } };
  const [{ supporting }] = rendered(workloads, new Observed(), { networking: { domain: "test" } });
  const [, routed, ingress] = supporting.map(({ draft }) => draft);
  expect(routed.spec.publishNotReadyAddresses).toBeUndefined();
  expect(ingress.spec.rules[0].http.paths[0].backend.service.name).toBe(routed.metadata.name);
});

test("a Pod's progress renders nothing again, and every other change does", () => {
  const memo = new RenderMemo();
  const object = (kind, generation, resourceVersion) => ({
    kind,
    metadata: { uid: kind, generation, resourceVersion },
  });
  let renders = 0;
  const pass = ({ spec = "1", scaled = 1, status = "1", claim = "1", secret = "1" } = {}) => {
    const objects = [
      object("Deployment", scaled, status),
      object("PersistentVolumeClaim", 1, claim),
    ];
    const seen = new Observed(objects, [], new Map([["s", object("Secret", 1, secret)]]));
    memo.get("shop", spec, seen, () => [renders++]);
    return renders;
  };
  expect([pass(), pass({ status: "2" })]).toEqual([1, 1]);
  for (const change of [{ spec: "2" }, { scaled: 2 }, { claim: "2" }, { secret: "2" }])
    expect(pass()).toBe(pass(change) - 1);
});
