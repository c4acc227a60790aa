import { afterAll, beforeAll, expect, test } from "bun:test";
import { Namespaces, Secrets } from "../../../src/kube/builtin.ts";
import { defineResource } from "../../../src/kube/resource.ts";
import { mirrorPart } from "../../../src/mirror/part.ts";
import { apply, kube, kubectl } from "../../support/cluster.ts";
import { type Davit, startDavit } from "../../support/davit.ts";
import { kubeconfigFor } from "../../support/part-login.ts";
import { K, M, on, R, scene, warning } from "./objects.ts";

let davit: Davit;
beforeAll(async () => {
  const mirror = {
    dialects: ["reflector", "replicator"],
    kinds: ["Secret.v1", "ConfigMap.v1", "ServiceAccount.v1"],
  };
  const args = ["--kubeconfig", await kubeconfigFor(mirrorPart, mirror)];
  davit = await startDavit({ config: { controllers: ["mirror"], mirror }, args });
});
afterAll(() => davit.stop());

const maps = on();
const secrets = on(Secrets);
const reflected = (allowed: string, auto: string) => ({
  [`${R}reflection-allowed`]: "True",
  [`${R}reflection-allowed-namespaces`]: allowed,
  [`${R}reflection-auto-enabled`]: "true",
  [`${R}reflection-auto-namespaces`]: auto,
});

test("Reflector pushes data alone, to what is both allowed and automatic", async () => {
  const { id, home, a, b } = await scene();
  const annotations = reflected(`${id}-.*`, `(?!${b}).*`);
  await maps.create({ namespace: home, annotations, labels: { x: "y" } }, { data: { x: "1" } });
  expect((await maps.holds(a, { data: { x: "1" } })).metadata.labels).toBeUndefined();
  await maps.remove(a);
  await maps.holds(a, { data: { x: "1" } });
  expect(await maps.get(b)).toBeUndefined();
  await maps.remove(home);
  await maps.gone(a);
});

test("Reflector fills a pull mirror if allowed, and never deletes it", async () => {
  const { home, a, b, add } = await scene();
  const pushed = await add("pushed");
  const annotations = { [`${R}reflects`]: `${home}/shared` };
  for (const namespace of [a, b])
    await maps.create({ namespace, annotations, labels: { own: "1" } }, { data: { old: "1" } });
  await warning(a, "SourceNotFound");
  const source = { namespace: home, annotations: reflected(`${a},${pushed}`, pushed) };
  await maps.create(source, { data: { x: "1" } });
  expect((await maps.holds(a, { data: { x: "1" } })).metadata.labels).toEqual({ own: "1" });
  await warning(b, "NotAllowed");
  await maps.holds(b, { data: { old: "1" } });
  await maps.holds(pushed);
  await maps.remove(home);
  await maps.gone(pushed);
  await maps.holds(a, { data: { x: "1" } });
});

test("Replicator pushes by name and by label, and a mirror's own keys survive", async () => {
  const { id, home, a, b } = await scene();
  const annotations = { [`${M}replicate-to`]: a, [`${M}replicate-to-matching`]: `team=${id}\n` };
  await maps.create({ namespace: home, annotations, labels: { x: "y" } }, { data: { x: "1" } });
  expect((await maps.holds(a)).metadata.labels).toEqual({ x: "y" });
  await kube.patch(Namespaces, { name: b }, { metadata: { labels: { team: id } } });
  await maps.remove(b);
  await maps.holds(b, { data: { x: "1" } });
  await maps.patch(a, { data: { own: "1" } });
  await maps.patch(home, { data: { x: null, y: "2" } });
  await maps.holds(a, { data: { own: "1", y: "2" } });
  await maps.remove(home);
  await maps.gone(b);
  expect((await maps.holds(a, { data: { own: "1" } })).metadata.annotations).toBeUndefined();
});

test("Replicator denies a pull by default, and empties the mirror when its source goes", async () => {
  const { home, a } = await scene();
  const type = "kubernetes.io/tls";
  const [real, blank] = ["dg==", ""].map((value) => ({ "tls.crt": value, "tls.key": value }));
  const allowed = { [`${M}replication-allowed`]: "true" };
  await secrets.create({ namespace: home, annotations: allowed }, { type, data: real });
  const placeholder = on(Secrets, "other-name");
  const annotations = { [`${M}replicate-from`]: `${home}/shared` };
  const metadata = { name: "other-name", annotations };
  await apply(a, { apiVersion: "v1", kind: "Secret", metadata, type, data: blank });
  await warning(a, "NotAllowed");
  await secrets.annotate(home, { [`${M}replication-allowed-namespaces`]: "*" });
  await placeholder.holds(a, { data: real });
  await secrets.remove(home);
  await placeholder.holds(a, { data: blank });
  const applied = await kubectl(["apply", "view-last-applied", "-n", a, "secret/other-name"]);
  expect(applied).toContain("replicate-from");
});

test("a ServiceAccount's mirror has its pull secrets and not its tokens", async () => {
  const { home, a } = await scene();
  const accounts = on(defineResource("v1", "ServiceAccount", "serviceaccounts"));
  const imagePullSecrets = [{ name: "registry" }];
  await accounts.create(
    { namespace: home, annotations: { [`${M}replicate-to`]: a } },
    { imagePullSecrets, secrets: [{ name: "token" }] },
  );
  await accounts.holds(a, { imagePullSecrets, secrets: undefined });
});

test("Replicator's mirrors are adopted in place, unless the namespace opted out", async () => {
  const { id, home, a, add } = await scene();
  const closed = await add("closed", { [`${K}allow-mirrors`]: "false" });
  const stamps = { [`${M}replicated-at`]: "2026-01-01T00:00:00Z", [`${M}replicated-keys`]: "old" };
  const annotations = { ...stamps, [`${M}replicated-from-version`]: "1" };
  const [pushed, refused] = await Promise.all(
    [a, closed].map((namespace) => maps.create({ namespace, annotations }, { data: { old: "1" } })),
  );
  const source = { namespace: home, annotations: { [`${M}replicate-to`]: `${id}-.*` } };
  await maps.create(source, { data: { x: "1" } });
  expect((await maps.holds(a, { data: { x: "1" } })).metadata.uid).toBe(`${pushed?.metadata.uid}`);
  await warning(closed, "Refused", "opted out");
  expect(await maps.get(closed)).toEqual(refused);
});
