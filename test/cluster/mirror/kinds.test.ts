import { expect, test } from "bun:test";
import { Deployments, PersistentVolumeClaims } from "../../../src/kube/builtin.ts";
import { defineResource } from "../../../src/kube/resource.ts";
import { mirrorPart } from "../../../src/mirror/part.ts";
import { startApiProxy } from "../../support/api-proxy.ts";
import { apply, kube, kubectl } from "../../support/cluster.ts";
import { type Davit, startDavit } from "../../support/davit.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";
import { kubeconfigFor } from "../../support/part-login.ts";
import { K, marked, on, scene, warning } from "./objects.ts";

async function installKind(id: string) {
  const group = `${id}.example.com`;
  const schema = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  await apply("default", {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: "Widget", plural: "widgets" },
      versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: schema } }],
    },
  });
  const resource = defineResource(`${group}/v1`, "Widget", "widgets");
  await eventuallyPasses(() => kube.list(resource));
  return on(resource);
}

function start(all: string, kinds: unknown, kubeconfig: string) {
  const mirror = { kinds, scanInterval: "1s", sourceNamespaces: [all] };
  return startDavit({
    config: { controllers: ["mirror"], mirror },
    args: ["--kubeconfig", kubeconfig],
  });
}

const reaches = (davit: Davit, kind: string, state: string) =>
  eventually(async () => (await davit.metric("davit_mirror_kind_state", { kind, state })) === 1);
const reports = (davit: Davit, kind: string, reason: string) =>
  eventually(async () => (await davit.metric("davit_mirror_problems", { kind, reason })) > 0);

test("discover follows a custom kind from its install to its removal", async () => {
  const { id, home, a, b, all } = await scene();
  const kind = `Widget.v1.${id}.example.com`;
  const login = await kubeconfigFor(mirrorPart, { kinds: "discover" });
  await using davit = await start(all, "discover", login);
  await reaches(davit, "Secret.v1", "fully-registered");
  const widgets = await installKind(id);
  await reaches(davit, kind, "not-registered");
  const stranger = await widgets.create({ namespace: b }, { spec: { mine: true } });
  await widgets.create(marked(home, all), { spec: { size: 1 }, status: { ok: true } });
  await widgets.holds(a, { spec: { size: 1 }, status: undefined });
  await reaches(davit, kind, "fully-registered");
  await warning(home, "Conflict", b);
  await widgets.patch(a, { spec: { size: 2 }, metadata: { labels: { [`${K}mirror`]: null } } });
  await widgets.holds(a, { spec: { size: 1 } });
  await widgets.remove(home);
  await widgets.gone(a);
  await reaches(davit, kind, "not-registered");
  expect(await widgets.get(b)).toEqual(stranger);

  const roles = on(defineResource("rbac.authorization.k8s.io/v1", "Role", "roles"));
  await roles.create(marked(home, a), {});
  await reports(davit, "Role.v1.rbac.authorization.k8s.io", "KindNotNamed");
  expect(await roles.get(a)).toBeUndefined();

  await widgets.create(marked(home, a), {});
  await widgets.holds(a);
  await kubectl(["delete", "crd", `widgets.${id}.example.com`]);
  await eventually(
    async () => (await davit.metricOrZero("davit_mirror_kind_state", { kind })) === 0,
  );
});

test("only the missing half is retried, a failed scan changes nothing, orphans are found", async () => {
  const { id, home, a, all } = await scene();
  const kind = `Widget.v1.${id}.example.com`;
  const widgets = await installKind(id);
  await widgets.create(marked(home, a), { spec: { size: 1 } });
  using proxy = await startApiProxy();
  {
    proxy.fault = ({ url }) => (url.includes("mirror%3Dtrue") ? "drop" : undefined);
    await using davit = await start(all, [kind], proxy.kubeconfig);
    await reaches(davit, kind, "source-only");
    await reports(davit, kind, "KindUnreadable");
    proxy.fault = () => undefined;
    await reaches(davit, kind, "fully-registered");
    await widgets.holds(a);
    expect(proxy.requests.filter(({ url }) => /enabled%3Dtrue.*limit=500/.test(url))).toHaveLength(
      1,
    );

    proxy.fault = ({ url }) => (url === "/apis" ? "drop" : undefined);
    await reports(davit, "discovery", "KindUnreadable");
    await widgets.patch(home, { spec: { size: 2 } });
    await widgets.holds(a, { spec: { size: 2 } });
    proxy.fault = () => undefined;
  }
  await widgets.remove(home);
  await using _davit = await start(all, [kind], proxy.kubeconfig);
  await widgets.gone(a);
});

test("a forbidden or unknown kind is reported, and a named workload kind is mirrored", async () => {
  const { home, a, all } = await scene();
  const kinds = ["Deployment.v1.apps", "Nothing.v1.example.com"];
  const login = await kubeconfigFor(mirrorPart, { kinds });
  await using davit = await start(all, [...kinds, "Secret.v1", "Service.v1"], login);
  const specFor = (app: string) => ({
    replicas: 0,
    selector: { matchLabels: { app } },
    template: { metadata: { labels: { app } }, spec: { containers: [{ name: "c", image: "i" }] } },
  });
  const deployments = on(Deployments);
  await deployments.create(marked(home, a), { spec: specFor("web") });
  const first = await deployments.holds(a);
  const rules = ["selector.matchLabels", "template.metadata.labels"].map((path) => ({
    path: `spec.${path}.app`,
    value: "api",
  }));
  await deployments.annotate(home, { [`${K}transform`]: JSON.stringify({ rules }) });
  await eventually(async () => (await deployments.holds(a)).metadata.uid !== first.metadata.uid);
  await reports(davit, "Secret.v1", "KindUnreadable");
  await reports(davit, "Service.v1", "KindUnreadable");
  await reports(davit, "Nothing.v1.example.com", "KindNotServed");
});

test("a Job gets a selector of its own, and a volume claim outlives its source", async () => {
  const { home, a, all } = await scene();
  const kinds = ["Job.v1.batch", "PersistentVolumeClaim.v1"];
  await using davit = await start(all, kinds, await kubeconfigFor(mirrorPart, { kinds }));
  const jobs = on(defineResource("batch/v1", "Job", "jobs"));
  const pod = { restartPolicy: "Never", containers: [{ name: "c", image: "i" }] };
  await jobs.create(marked(home, a), { spec: { suspend: true, template: { spec: pod } } });
  const { metadata, spec } = await jobs.holds(a);
  expect(Object.values(spec.selector.matchLabels)).toEqual([metadata.uid]);
  await jobs.annotate(home, { note: "new" });
  await eventually(async () => (await jobs.holds(a)).metadata.annotations.note === "new");

  const claims = on(PersistentVolumeClaims);
  const wanted = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
  await claims.create(marked(home, a, {}, { team: "red" }), { spec: wanted });
  const { uid } = (await claims.holds(a)).metadata;
  await claims.remove(home);
  await eventually(async () => !(await claims.holds(a)).metadata.labels[`${K}mirror`]);
  const left = (await claims.holds(a)).metadata;
  expect([left.uid, left.deletionTimestamp, left.labels]).toEqual([
    uid,
    undefined,
    { team: "red" },
  ]);
  expect(await davit.metricOrZero("davit_mirror_writes_total", { action: "recreate" })).toBe(0);
});

test("Roles and RoleBindings are mirrored if they grant no more than davit has", async () => {
  const { home, a, all } = await scene();
  const group = "rbac.authorization.k8s.io";
  const kinds = [`Role.v1.${group}`, `RoleBinding.v1.${group}`];
  await using _davit = await start(all, kinds, await kubeconfigFor(mirrorPart, { kinds }));
  const roles = on(defineResource(`${group}/v1`, "Role", "roles"));
  const bindings = on(defineResource(`${group}/v1`, "RoleBinding", "rolebindings"));
  const rules = [{ apiGroups: [group], resources: ["roles"], verbs: ["get"] }];
  const binding = {
    roleRef: { apiGroup: group, kind: "Role", name: "shared" },
    subjects: [{ apiGroup: group, kind: "User", name: "reader" }],
  };
  await bindings.create(marked(home, a), binding);
  await roles.create(marked(home, a), { rules });
  await roles.holds(a, { rules });
  await bindings.holds(a, binding);
  await roles.patch(home, { rules: [{ apiGroups: [""], resources: ["pods"], verbs: ["delete"] }] });
  await warning(home, "WriteFailed", "not currently held");
  await roles.holds(a, { rules });
});
