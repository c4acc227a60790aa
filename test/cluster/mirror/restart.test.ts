import { expect, test } from "bun:test";
import { startApiProxy } from "../../support/api-proxy.ts";
import { type Davit, startDavit } from "../../support/davit.ts";
import { eventually } from "../../support/eventually.ts";
import { K, M, marked, on, R, scene, warning } from "./objects.ts";

const maps = on();

/** Other tests' sources stay in the cluster, so each davit is kept to its own scene. */
function configFor(all: string) {
  const dialects = ["kubemirror", "reflector", "replicator"];
  const mirror = { dialects, sourceNamespaces: [all] };
  return { controllers: ["mirror"], mirror };
}

function leftByKubemirror(namespace: string, home: string) {
  return {
    namespace,
    labels: { [`${K}managed-by`]: "kubemirror", [`${K}mirror`]: "true", stale: "1" },
    annotations: { [`${K}source-namespace`]: home, [`${K}source-name`]: "shared" },
  };
}

test("other tools' mirrors are adopted in place, and kubemirror's finalizer goes", async () => {
  const { home, a, b, all } = await scene();
  const finalizers = [`${K}finalizer`];
  await maps.create({ ...marked(home, a), finalizers }, { data: { x: "new" } });
  const old = await maps.create(leftByKubemirror(a, home), { data: { x: "old" } });
  const dying = on(undefined, "dying");
  await dying.create({ ...marked(home, b), name: "dying", finalizers }, {});
  const copy = leftByKubemirror(b, home);
  copy.annotations[`${K}source-name`] = "dying";
  await dying.create(copy, {});
  await dying.remove(home);
  const auto = on(undefined, "auto");
  const allowed = { [`${R}reflection-allowed`]: "true", [`${R}reflection-auto-enabled`]: "true" };
  const annotations = { ...allowed, [`${R}reflection-auto-namespaces`]: a };
  await auto.create({ namespace: home, annotations }, { data: { x: "new" } });
  const reflects = { [`${R}reflects`]: `${home}/auto`, [`${R}auto-reflects`]: "True" };
  const reflection = await auto.create({ namespace: a, annotations: reflects }, {});

  await using _davit = await startDavit({ config: configFor(all) });
  const { metadata } = await maps.holds(a, { data: { x: "new" } });
  expect([metadata.uid, metadata.labels?.stale]).toEqual([old.metadata.uid, undefined]);
  expect((await auto.holds(a, { data: { x: "new" } })).metadata.uid).toBe(reflection.metadata.uid);
  await eventually(async () => !(await maps.get(home))?.metadata.finalizers);
  await dying.gone(home);
  expect(await dying.get(b)).toBeUndefined();
});

test("a mirror whose source may not be one is reported and left", async () => {
  const { home, a, b } = await scene();
  await maps.create(marked(home, `${a},${b}`), { data: { x: "new" } });
  const old = await maps.create(leftByKubemirror(a, home), { data: { x: "old" } });
  await using _davit = await startDavit({ config: configFor(a) });
  await warning(home, "Refused", `${a}/shared is left as it is`);
  expect([await maps.get(a), await maps.get(b)]).toEqual([old, undefined]);
});

async function untilQuiet(davit: Davit): Promise<void> {
  let last = -1;
  await eventually(
    async () => {
      const [before, passes] = [last, await davit.metric("controller_runtime_reconcile_total")];
      last = passes;
      return (
        passes > 0 &&
        passes === before &&
        (await davit.metric("controller_runtime_active_workers")) === 0
      );
    },
    { everyMs: 700 },
  );
}

test("a restart writes nothing, and catches up with what changed meanwhile", async () => {
  const { id, home, a, b, all } = await scene();
  const config = configFor(all);
  const pushed = on(undefined, "pushed");
  await maps.create(marked(home, all), { data: { x: "1" } });
  const annotations = { [`${M}replicate-to`]: `${id}-.*` };
  await pushed.create({ namespace: home, annotations }, { data: { x: "1" } });
  {
    await using _first = await startDavit({ config });
    await maps.status(home, "reconciled:2,errors:0");
    await Promise.all([pushed.holds(a), pushed.holds(b)]);
  }
  {
    using proxy = await startApiProxy();
    await using second = await startDavit({ config, args: ["--kubeconfig", proxy.kubeconfig] });
    const reads = () => proxy.requests.filter(({ url }) => url.includes(`/${b}/configmaps/`));
    await eventually(() => reads().length >= 2);
    await untilQuiet(second);
    const writes = proxy.requests.filter(({ method, url }) => method !== "GET" && url.includes(id));
    expect(writes).toEqual([]);
  }
  await pushed.remove(home);
  await maps.patch(a, { data: { x: "edited" } });
  await using _third = await startDavit({ config });
  await Promise.all([pushed.gone(a), pushed.gone(b), maps.holds(a, { data: { x: "1" } })]);
});

test("a change arrives although the watch went silent and its successor got 410", async () => {
  const { home, a, all } = await scene();
  using proxy = await startApiProxy();
  const args = ["--kubeconfig", proxy.kubeconfig];
  await using _davit = await startDavit({ config: configFor(all), args });
  await maps.create(marked(home, a), { data: { x: "1" } });
  await maps.status(home, "reconciled:1,errors:0");
  let expired = 0;
  proxy.fault = ({ isWatch, url }) =>
    isWatch && url.includes("/configmaps") && expired++ === 0 ? "expire" : undefined;
  proxy.silenceWatches();
  await maps.patch(home, { data: { x: "2" } });
  await eventually(() => expired > 1, { timeoutMs: 90_000 });
  await maps.holds(a, { data: { x: "2" } });
});
