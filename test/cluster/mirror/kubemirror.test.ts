import { afterAll, beforeAll, expect, test } from "bun:test";
import { Namespaces, Secrets, Services } from "../../../src/kube/builtin.ts";
import { kube } from "../../support/cluster.ts";
import { type Davit, startDavit } from "../../support/davit.ts";
import { eventually } from "../../support/eventually.ts";
import { K, marked, on, scene, warning } from "./objects.ts";

let davit: Davit;
beforeAll(async () => {
  const mirror = { kinds: ["Secret.v1", "ConfigMap.v1", "Service.v1"], scanInterval: "1s" };
  davit = await startDavit({ config: { controllers: ["mirror"], mirror } });
});
afterAll(() => davit.stop());

const maps = on();
const secrets = on(Secrets);
const label = (name: string, labels: object) =>
  kube.patch(Namespaces, { name }, { metadata: { labels } });

test("a source is copied, followed, repaired and withdrawn, with no self-copy", async () => {
  const { home, a, b, add, all } = await scene();
  await maps.create(marked(home, all), { data: { x: "1", y: "2" } });
  await maps.holds(a, { data: { x: "1", y: "2" } });
  await maps.status(home, "reconciled:2,errors:0");
  await maps.patch(home, { data: { x: "3", y: null } });
  await maps.holds(b, { data: { x: "3" } });
  await maps.patch(a, { data: { x: "edited", z: "added" } });
  await maps.holds(a, { data: { x: "3" } });
  await maps.remove(b);
  await maps.holds(b, { data: { x: "3" } });
  await maps.holds(await add("late"), { data: { x: "3" } });
  await maps.status(home, "reconciled:3,errors:0");
  expect((await maps.get(home))?.metadata.finalizers).toBeUndefined();
  await maps.annotate(home, { [`${K}target-namespaces`]: a });
  await maps.gone(b);
  await maps.annotate(home, { [`${K}target-namespaces`]: "" });
  await maps.gone(a);
});

test("labels and annotations propagate, but no tracking or ownership marks", async () => {
  const { home, a } = await scene();
  const annotations = {
    note: "1",
    "argocd.argoproj.io/tracking-id": "app",
    "meta.helm.sh/release-name": "app",
    "davit.dev/owner": `Valkey/${home}/cache`,
  };
  const labels = {
    team: "red",
    "kustomize.toolkit.fluxcd.io/name": "app",
    "app.kubernetes.io/managed-by": "davit",
    "davit.dev/valkey": "cache",
  };
  await secrets.create(marked(home, a, annotations, labels), { data: { k: "dg==" } });
  const { metadata } = await secrets.holds(a, { data: { k: "dg==" } });
  const plain = (map = {}) => Object.keys(map).filter((key) => !key.startsWith(K));
  expect(plain(metadata.labels)).toEqual(["team"]);
  expect(plain(metadata.annotations)).toEqual([
    "davit.dev/mirror-of",
    "davit.dev/mirror-record",
    "note",
  ]);
  await secrets.patch(home, { metadata: { labels: { team: null }, annotations: { note: "2" } } });
  await eventually(async () => (await secrets.get(a))?.metadata.annotations?.note === "2");
  expect(plain((await secrets.get(a))?.metadata.labels)).toEqual([]);
});

test("relabelling a namespace is served, and its opt-out binds even when it is named", async () => {
  const { home, a, b } = await scene();
  await maps.create(marked(home, `all-labeled, ${b}`), { data: { x: "1" } });
  await maps.holds(b);
  await label(a, { [`${K}allow-mirrors`]: "true" });
  await maps.holds(a);
  await label(b, { [`${K}allow-mirrors`]: "false" });
  await maps.gone(b);
  await warning(home, "Refused", "opted out");
  await label(a, { [`${K}allow-mirrors`]: null });
  await maps.gone(a);
  await maps.remove(home);
});

test("an unrelated object of the same name is never touched, in or outside the targets", async () => {
  const { home, a, b, add } = await scene();
  const outside = await add("outside");
  const strangers = await Promise.all(
    [a, outside].map((namespace) => maps.create({ namespace }, { data: { mine: "1" } })),
  );
  await maps.create(marked(home, `${a},${b}`), { data: { x: "1" } });
  await warning(home, "Conflict", `${a}/shared`);
  await maps.status(home, "reconciled:1,errors:1");
  expect(await davit.metric("davit_mirror_problems", { reason: "Conflict" })).toBeGreaterThan(0);
  await maps.patch(home, { data: { x: "2" } });
  await maps.holds(b, { data: { x: "2" } });
  await maps.annotate(home, { [`${K}sync`]: "false" });
  await maps.gone(b);
  await maps.annotate(home, { [`${K}sync`]: "true" });
  await maps.holds(b);
  await maps.remove(home);
  await maps.gone(b);
  expect([await maps.get(a), await maps.get(outside)]).toEqual(strangers);
});

test("of two sources with one name the first keeps the mirror, until it goes", async () => {
  const { home, a, b } = await scene();
  await maps.create(marked(home, a), { data: { from: "first" } });
  await maps.holds(a);
  await maps.create(marked(b, a), { data: { from: "second" } });
  await warning(b, "Conflict", `mirror of ${home}/shared`);
  await maps.holds(a, { data: { from: "first" } });
  await maps.remove(home);
  await maps.holds(a, { data: { from: "second" } });
});

test("a broken transform writes nothing and leaves the mirrors", async () => {
  const { home, a, b, all } = await scene();
  const rules = `rules: [{path: data.tls.key, delete: true}, {path: data.ns, template: "{{ .TargetNamespace }}"}]`;
  await secrets.create(marked(home, a, { [`${K}transform`]: rules }), {
    data: { "tls.key": "dg==" },
  });
  const before = await secrets.holds(a, { data: { ns: btoa(a) } });
  const broken = rules.replace("delete", "delet");
  await secrets.annotate(home, { [`${K}transform`]: broken, [`${K}target-namespaces`]: all });
  await warning(home, "InvalidSource", '"delete"');
  await secrets.status(home, "reconciled:0,errors:1");
  expect([await secrets.get(a), await secrets.get(b)]).toEqual([before, undefined]);
});

test("an immutable mirror is recreated, unless its successor would be refused", async () => {
  const { home, a, b, all } = await scene();
  await maps.create(marked(home, all), { data: { x: "1" }, immutable: true });
  const [oldA, oldB] = [await maps.holds(a), await maps.holds(b)];
  const rules = [
    { path: "data.x", value: "2" },
    { path: 'data["not a key"]', value: "", namespacePattern: a },
  ];
  await maps.annotate(home, { [`${K}transform`]: JSON.stringify({ rules }) });
  expect((await maps.holds(b, { data: { x: "2" } })).metadata.uid).not.toBe(oldB.metadata.uid);
  await warning(home, "WriteFailed", `${a}/shared`);
  expect(await maps.get(a)).toEqual(oldA);
  await maps.remove(home);
});

test("over the cap, existing mirrors stay and the rest is reported", async () => {
  const { home, b, add, id } = await scene();
  await maps.create(marked(home, `${b},${id}-0*`, { [`${K}max-targets`]: "1" }), {});
  const kept = await maps.holds(b);
  const early = await add("0");
  await warning(home, "TooManyTargets", early);
  expect([await maps.get(b), await maps.get(early)]).toEqual([kept, undefined]);
});

test("Helm and bootstrap Secrets, and davit's own namespace, are refused", async () => {
  const { home, a, b } = await scene();
  await secrets.create(marked(home, a), { type: "helm.sh/release.v1" });
  await secrets.create(marked(b, a), { type: "bootstrap.kubernetes.io/token" });
  await maps.create(marked(home, "davit-system,kube-system"), {});
  const own = await maps.create(marked("davit-system", a), {});
  await warning(home, "Refused", "helm.sh/release.v1");
  await warning(b, "Refused", "bootstrap");
  await warning(home, "Refused", "davit's own namespace");
  await warning("davit-system", "Refused", "out of davit's own");
  const found = [await secrets.get(a), await maps.get(a), await maps.get("kube-system")];
  expect(found).toEqual([undefined, undefined, undefined]);
  expect(await maps.get("davit-system")).toEqual(own);
  await maps.remove("davit-system");
});

test("a Service's mirror has addresses of its own, and keeps them", async () => {
  const { home, a } = await scene();
  const services = on(Services);
  const read = () => kube.get(Services, { namespace: a, name: "shared" });
  await services.create(marked(home, a), { spec: { type: "NodePort", ports: [{ port: 80 }] } });
  const first = await eventually(read);
  await services.patch(home, { spec: { selector: { app: "web" } } });
  await eventually(async () => (await read())?.spec?.selector);
  expect((await read())?.spec).toEqual({ ...first.spec, selector: { app: "web" } });
  await services.remove(home);
  await services.gone(a);
});
