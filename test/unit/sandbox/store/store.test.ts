import { describe, expect, test } from "bun:test";
import { Pods, Secrets, secretData } from "../../../../src/kube/builtin.ts";
import { instant } from "../../../../src/lib/clock.ts";
import { healthOf } from "../../../../src/runtime/controller/conditions.ts";
import { FINALIZER } from "../../../../src/runtime/controller/finalizers.ts";
import { SandboxPools } from "../../../../src/sandbox/kinds.ts";
import { idleChange, runningChange } from "../../../../src/sandbox/store/changes.ts";
import { keyGroup } from "../../../../src/sandbox/store/claim-order.ts";
import { SIGNING_SECRET } from "../../../../src/sandbox/store/marks.ts";
import { isClaimable } from "../../../../src/sandbox/store/pods.ts";
import { readClaim } from "../../../../src/sandbox/store/record.ts";
import { surveySandboxes } from "../../../../src/sandbox/store/survey.ts";
import { settle } from "../../../support/clock.ts";
import { changed, claimed } from "../pods.ts";
import { isPodWrite, POOL, setUp, track } from "../replica.ts";

const stamp = (it) => ({ ticket: "moved", startBy: it.clock.now() + 60_000 });
const podOf = (it, { placement }) => it.kube.get(Pods, { namespace: "team", name: placement.name });

async function move(it, replica, sandbox) {
  await it.addIdle();
  const idle = (await it.pods("davit.dev/sandbox-phase=idle")).find(isClaimable);
  const moved = await replica.store.claim(idle, { access: "private" }, stamp(it), sandbox);
  await settle();
  return moved;
}

async function editRecord(it, sandbox, fields) {
  const { metadata } = await podOf(it, sandbox);
  const record = JSON.stringify({
    ...JSON.parse(metadata.annotations["davit.dev/claim"]),
    ...fields,
  });
  await it.kube.patch(Pods, metadata, { metadata: { annotations: { "davit.dev/claim": record } } });
  await settle();
}

test("id and tokens outlast two changes of Pod and a new key version, and the old Pods go", async () => {
  using it = await setUp({ warm: 0 });
  const [a, b] = [await it.replica(), await it.replica()];
  await it.addIdle();
  const first = await a.claim();
  await it.kube.patch(
    Secrets,
    { namespace: "davit-system", name: SIGNING_SECRET },
    { data: secretData({ v2: "n".repeat(32) }) },
  );
  const last = await move(it, b, await move(it, b, first));
  await a.lead();
  await it.clock.advance(1000);
  expect((await it.pods()).map(({ metadata }) => metadata.name)).toEqual([last.placement.name]);
  for (const replica of [a, b, await it.replica()]) {
    expect(await replica.sandboxes.get(a.caller, first.id)).toMatchObject({
      tokens: first.tokens,
      placement: { name: "web-3" },
    });
    expect(replica.table.find(first.id)).toMatchObject({
      name: "web-3",
      token: first.tokens.token,
    });
  }
});

test("an id that a router has evicted stays dead, until its sandbox has a new Pod", async () => {
  using it = await setUp();
  const [a, b] = [await it.replica(), await it.replica()];
  await it.addIdle();
  const first = await a.claim();
  await a.store.routes.evict(first.id);
  await b.store.changeLifetime(first, () => ({ idleTimeout: "1h" }));
  await it.clock.advance(300_000);
  expect(a.table.find(first.id)).toBeUndefined();
  await move(it, b, first);
  expect(a.table.find(first.id).name).toBe("web-2");
});

test("a record that is copied to another Pod, or given an origin, makes no sandbox", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle(2);
  const [victim, own] = [await a.claim(), await a.claim()];
  const original = await podOf(it, victim);
  await it.kube.create(Pods, { ...original, metadata: { ...original.metadata, name: "copy" } });
  await editRecord(it, own, { origin: { uid: original.metadata.uid, keyVersion: "v1", moves: 1 } });
  expect([a.cache.get(victim.id).placement, a.cache.get(own.id)]).toEqual([
    victim.placement,
    undefined,
  ]);
  expect(a.cache.faults).toEqual(["UnverifiedClaim", "UnverifiedClaim"]);
});

test("a late write never reaches the Pod's next user", async () => {
  using it = await setUp({ recycle: "InPlace" });
  const [a, b] = [await it.replica(), await it.replica()];
  await it.addIdle();
  const first = await a.claim();
  await settle();
  const release = b.client.hold(isPodWrite);
  const late = track(b.sandboxes.end(b.caller, first.id));
  await settle();
  await a.sandboxes.end(a.caller, first.id);
  await a.store.write(await podOf(it, first), idleChange(readClaim(await podOf(it, first))));
  const second = await a.claim();
  await release();
  expect([late.error, a.table.find(second.id).phase, b.table.find(second.id).phase]).toEqual([
    undefined,
    "running",
    "running",
  ]);
  expect([first.placement.logsFrom, second.placement.logsFrom]).toEqual([0, second.createdAt]);
});

test.each([[{ access: "shared" }], [{ version: 2 }]])(
  "a record with %j is reported, counts as claimed and is never destroyed",
  async (fields) => {
    using it = await setUp({ warm: 0, maxPerKey: 1 });
    const a = await it.replica();
    await it.addIdle();
    const sandbox = await a.claim({ lifetimeMs: 1000 });
    await editRecord(it, sandbox, fields);
    await a.lead();
    await it.kube.patch(SandboxPools, POOL, {
      metadata: { deletionTimestamp: instant(it.clock.now()) },
    });
    await it.clock.advance(120_000);
    const { metadata, status } = await it.kube.get(SandboxPools, POOL);
    expect([metadata.finalizers, healthOf(status.conditions).reason]).toEqual([
      [FINALIZER],
      "WaitingForSandboxes",
    ]);
    expect([...a.cache.order.of(keyGroup("team/web", a.caller.id)).keys()]).toEqual([sandbox.id]);
    expect((await a.call("GET", `/v1/sandboxes/${sandbox.id}`)).status).toBe(503);
    const { problems } = await surveySandboxes(it.kube, { namespace: "davit-system" });
    expect(problems).toMatchObject([{ object: "team/web-1", reason: "UnreadableClaim" }]);
  },
);

test("a field that a later version added to a record is kept", () => {
  const before = claimed({ image: "b" });
  const record = { ...JSON.parse(before.metadata.annotations["davit.dev/claim"]), later: 1 };
  const pod = changed(before, { annotations: { "davit.dev/claim": JSON.stringify(record) } });
  expect(JSON.parse(runningChange(readClaim(pod), 0).annotations["davit.dev/claim"]).later).toBe(1);
});

test("the sandbox is the container that the template named first, wherever a webhook put it", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle();
  const containers = [
    { name: "proxy", image: "p" },
    { name: "main", image: "a" },
  ];
  await it.kube.patch(Pods, { namespace: "team", name: "web-1" }, { spec: { containers } });
  await settle();
  expect((await a.claim({ image: "a" })).placement.container).toBe("main");
});

describe("the signing key", () => {
  const ref = { namespace: "davit-system", name: SIGNING_SECRET };

  test("is not made anew while sandboxes are signed, and comes back from a replica that holds it", async () => {
    using it = await setUp();
    const a = await it.replica();
    await it.addIdle();
    const { id, tokens } = await a.claim();
    await it.kube.delete(Secrets, await it.kube.get(Secrets, ref));
    const b = await it.replica();
    expect([await it.kube.get(Secrets, ref), b.signing.problem]).toEqual([
      undefined,
      expect.stringContaining("Restore it"),
    ]);
    const { problems } = await surveySandboxes(it.kube, { namespace: "davit-system" });
    expect(problems.map(({ reason }) => reason)).toEqual(["UnverifiedClaim"]);
    await a.provide();
    expect([a.cache.get(id).tokens, b.cache.get(id).tokens]).toEqual([tokens, tokens]);
  });

  test("keeps a version that sandboxes depend on, and takes the new one once they have gone", async () => {
    using it = await setUp();
    const a = await it.replica();
    await it.addIdle();
    const sandbox = await a.claim();
    await it.kube.patch(Secrets, ref, { data: secretData({ v1: "n".repeat(32) }) });
    const b = await it.replica();
    expect([a.cache.get(sandbox.id).tokens, b.cache.faults]).toEqual([
      sandbox.tokens,
      ["UnverifiedClaim"],
    ]);
    expect(a.logged.filter(({ level }) => level === "error")).toMatchObject([{ versions: "v1" }]);
    await it.kube.delete(Pods, await podOf(it, sandbox));
    await a.provide();
    expect(a.signing.signer.agentPublicKey).toBe(b.signing.signer.agentPublicKey);
  });
});
