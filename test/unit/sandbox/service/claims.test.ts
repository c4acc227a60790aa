import { describe, expect, test } from "bun:test";
import { Pods } from "../../../../src/kube/builtin.ts";
import { ApiError } from "../../../../src/kube/transport.ts";
import { SandboxPools } from "../../../../src/sandbox/kinds.ts";
import { startFailed } from "../../../../src/sandbox/model/errors.ts";
import { demandOn } from "../../../../src/sandbox/store/demand.ts";
import { readClaim, sandboxIdOf } from "../../../../src/sandbox/store/record.ts";
import { settle } from "../../../support/clock.ts";
import { pod } from "../pods.ts";
import { isPodWrite, POOL, setUp, track } from "../replica.ts";

const fault = (status) => new ApiError(status, "", "the server's own words");

const RUNNING = "davit.dev/sandbox-phase=running";
const listsBy = (replicas) =>
  replicas
    .flatMap(({ client }) => client.requests)
    .filter(({ method, path, query }) => !method && path.endsWith("/pods") && !query.watch).length;

describe("a claim", () => {
  test("is one request, and is routable when it returns", async () => {
    using it = await setUp();
    const a = await it.replica();
    await it.addIdle();
    a.client.lagging = true;
    a.client.requests.length = 0;
    const { id, placement } = await a.claim();
    expect(a.client.requests.map(({ method }) => method)).toEqual(["PATCH"]);
    expect(a.table.find(id)).toMatchObject({ name: placement.name, phase: "running" });
  });

  test("that loses its Pod to another replica takes the next", async () => {
    using it = await setUp();
    const [a, b] = [await it.replica(), await it.replica()];
    await it.addIdle();
    const release = a.client.hold(isPodWrite);
    const slow = track(a.claim());
    await settle();
    expect((await b.claim()).placement.name).toBe("web-1");
    await release();
    expect(slow).toEqual({});
    await it.addIdle();
    expect(slow.value.placement.name).toBe("web-2");
  });

  test.each([
    ["its reply is lost", () => new Error("cut")],
    [
      "the transport's own retry meets its first write",
      () => Object.assign(fault(409), { followsFault: true }),
    ],
  ])("holds one Pod when %s", async (_name, error) => {
    using it = await setUp();
    const a = await it.replica();
    await it.addIdle(2);
    a.client.intercept = async (request, run) => {
      if (!isPodWrite(request)) return run();
      a.client.intercept = (_, next) => next();
      await run();
      throw error();
    };
    const claim = track(a.claim());
    await it.clock.advance(100);
    expect((await it.pods()).map(sandboxIdOf)).toEqual([claim.value.id]);
  });

  test("whose caller hangs up during the write gives the Pod back", async () => {
    using it = await setUp();
    const a = await it.replica();
    await it.addIdle();
    const [hangUp, release] = [new AbortController(), a.client.hold(isPodWrite)];
    const claim = track(a.claim({}, hangUp.signal));
    await settle();
    hangUp.abort(new Error("hung up"));
    await release();
    const { sandbox } = readClaim((await it.pods())[0]);
    expect([claim.error.message, sandbox.ending.status, a.table.find(sandbox.id)]).toEqual([
      "hung up",
      "Canceled",
      undefined,
    ]);
  });

  test("is answered while the API server hangs, and lets go once it is back", async () => {
    using it = await setUp({ startupTimeout: "10s" });
    const a = await it.replica();
    await it.addIdle();
    const release = a.client.hold(isPodWrite);
    const claim = track(a.claim());
    await it.clock.advance(12_000);
    expect(claim.error.code).toBe("NO_IDLE_POD");
    await release();
    expect(readClaim((await it.pods())[0]).isReleased).toBe(true);
  });

  test("whose agent refuses it fails, and its Pod is not recycled", async () => {
    using it = await setUp();
    const a = await it.replica();
    await it.addIdle();
    a.agents.init = () => Promise.reject(startFailed("no"));
    await expect(a.claim()).rejects.toMatchObject({ code: "START_FAILED" });
    expect(readClaim((await it.pods())[0]).sandbox.ending.status).toBe("Failed");
  });

  test("with a repeated Idempotency-Key gets the first one's sandbox, also at once", async () => {
    using it = await setUp();
    const [a, b] = [await it.replica(), await it.replica()];
    await it.addIdle(3);
    b.client.lagging = true;
    const terms = { idempotencyKey: "once" };
    const all = await Promise.all([a.claim(terms), a.claim(terms)]);
    const late = b.claim(terms);
    await it.clock.advance(1);
    await b.client.catchUp();
    all.push(await late, await b.claim(terms));
    expect((await it.pods(RUNNING)).map(sandboxIdOf)).toEqual([all[0].id]);
    expect(new Set(all.map(({ tokens }) => tokens.token)).size).toBe(1);
  });

  test("with one Idempotency-Key on three replicas at once gets one sandbox, with no list", async () => {
    using it = await setUp();
    const replicas = [await it.replica(), await it.replica(), await it.replica()];
    await it.addIdle(6);
    const listed = listsBy(replicas);
    const all = await Promise.all(replicas.map((each) => each.claim({ idempotencyKey: "once" })));
    expect(new Set(all.map(({ id }) => id)).size).toBe(1);
    expect((await it.pods(RUNNING)).map(sandboxIdOf)).toEqual([all[0].id]);
    expect(listsBy(replicas)).toBe(listed);
  });

  test("takes a Pod on another node when an agent stays silent", async () => {
    using it = await setUp();
    const a = await it.replica();
    const addOn = async (nodeName, name) => {
      await it.addIdle();
      await it.kube.patch(Pods, { namespace: "team", name }, { spec: { nodeName } });
      await it.clock.advance(1);
    };
    a.agents.init = ({ placement }, _, signal) =>
      new Promise((resolve, reject) => {
        if (placement.node === "sound") resolve(false);
        signal.addEventListener("abort", () => reject(signal.reason));
      });
    await addOn("lost", "web-1");
    const claim = track(a.claim());
    await addOn("lost", "web-2");
    await addOn("sound", "web-3");
    await it.clock.advance(2100);
    expect(claim.value.placement.name).toBe("web-3");
    expect(await it.pods(RUNNING)).toHaveLength(1);
  });

  test("waits out the longest startupTimeout that the schema admits", async () => {
    using it = await setUp({ startupTimeout: `${"9".repeat(31)}h` });
    const claim = track((await it.replica()).claim());
    await it.clock.advance(5000);
    await it.addIdle();
    expect(claim.value.state).toBe("running");
  });
});

describe("the waiting line", () => {
  test("serves in order of arrival, past one that has left", async () => {
    using it = await setUp();
    const a = await it.replica();
    const hangUp = new AbortController();
    const claims = [];
    for (const signal of [undefined, hangUp.signal, undefined, undefined]) {
      claims.push(track(a.claim({}, signal)));
      await it.clock.advance(1);
    }
    hangUp.abort();
    await it.addIdle();
    await it.addIdle();
    expect(claims.map(({ value }) => value?.placement.name)).toEqual([
      "web-1",
      undefined,
      "web-2",
      undefined,
    ]);
  });

  test("keeps the place of a claim that lost a Pod to another replica", async () => {
    using it = await setUp();
    const [a, b] = [await it.replica(), await it.replica()];
    await it.addIdle();
    const release = a.client.hold(isPodWrite);
    const first = track(a.claim());
    await it.clock.advance(1);
    const second = track(a.claim());
    await b.claim();
    await release();
    await it.addIdle();
    expect([first.value?.placement.name, second.value]).toEqual(["web-2", undefined]);
  });

  test("offers a Pod again after a write that was refused", async () => {
    using it = await setUp();
    const a = await it.replica();
    await it.addIdle();
    a.client.intercept = () => Promise.reject(fault(403));
    await expect(a.claim()).rejects.toMatchObject({ status: 403 });
    a.client.intercept = (_, run) => run();
    expect((await a.claim()).placement.name).toBe("web-1");
  });

  test("on the leader grows the pool with no write to it", async () => {
    using it = await setUp({ warm: 0 });
    const a = await it.replica();
    await a.lead();
    const toPool = () =>
      a.client.writes("sandboxpools").filter(({ path }) => !path.endsWith("/status"));
    const before = toPool().length;
    for (let i = 0; i < 3; i++) track(a.claim());
    await it.clock.advance(500);
    expect([(await it.pods("davit.dev/sandbox-phase=idle")).length, toPool().length]).toEqual([
      3,
      before,
    ]);
  });

  test("on a follower announces new claims, and not each one that is served", async () => {
    using it = await setUp({ warm: 0 });
    const a = await it.replica();
    const demand = async () =>
      demandOn(await it.kube.get(SandboxPools, POOL), it.clock.now()).tickets;
    for (let i = 0; i < 8; i++) track(a.claim());
    await it.clock.advance(100);
    expect(await demand()).toHaveLength(8);
    const before = a.client.writes("sandboxpools").length;
    for (let i = 0; i < 8; i++) {
      await it.addIdle();
      await it.clock.advance(100);
    }
    expect([await demand(), a.client.writes("sandboxpools").length - before]).toEqual([[], 1]);
  });
});

describe("a key's quota", () => {
  test("counts the claims that are still under way", async () => {
    using it = await setUp({ maxPerKey: 1 });
    const a = await it.replica();
    const first = track(a.claim());
    await expect(a.claim()).rejects.toMatchObject({ code: "KEY_QUOTA" });
    await it.addIdle(2);
    await a.sandboxes.end(a.caller, first.value.id);
    expect((await a.claim()).state).toBe("running");
  });

  test("holds across replicas that have not seen each other's claims", async () => {
    using it = await setUp({ maxPerKey: 1 });
    const [a, b] = [await it.replica(), await it.replica()];
    await it.addIdle(2);
    b.client.lagging = true;
    const { id } = await a.claim();
    const late = track(b.claim());
    await it.clock.advance(1);
    await b.client.catchUp();
    expect(late.error.code).toBe("KEY_QUOTA");
    expect((await it.pods(RUNNING)).map(sandboxIdOf)).toEqual([id]);
  });

  test("is reached exactly when 30 claims come at once on three replicas, with no list", async () => {
    using it = await setUp({ maxPerKey: 20 });
    const replicas = [await it.replica(), await it.replica(), await it.replica()];
    await it.addIdle(60);
    const listed = listsBy(replicas);
    const all = await Promise.allSettled(
      Array.from({ length: 30 }, (_, i) => replicas[i % 3].claim()),
    );
    expect(all.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(10).fill("KEY_QUOTA"));
    expect(await it.pods(RUNNING)).toHaveLength(20);
    expect(listsBy(replicas)).toBe(listed);
  });
});

test("a Pod that was made for a waiting claim is not removed while that claim is being written", async () => {
  using it = await setUp({ warm: 0 });
  const replica = await it.replica();
  await replica.lead();
  const release = replica.client.hold(
    ({ method, body }) => method === "PATCH" && body.metadata?.labels?.["davit.dev/sandbox-id"],
  );
  const claim = track(replica.claim());
  await it.clock.advance(200);
  const [made] = await it.pods("davit.dev/sandbox-phase");
  await it.kube.patch(Pods, made.metadata, { status: pod("").status });
  await it.clock.advance(200);
  await release();
  expect(claim.value?.placement.uid).toBe(made.metadata.uid);
});
