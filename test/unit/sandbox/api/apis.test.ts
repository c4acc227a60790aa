import { expect, test } from "bun:test";
import { newSandboxId } from "../../../../src/router/table/sandbox-id.ts";
import { redeemTerminalToken } from "../../../../src/sandbox/store/terminal-tokens.ts";
import { setUp, track } from "../replica.ts";

test("both APIs show and change the same sandbox", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle();
  const { sandboxID: id, envdAccessToken } = (
    await a.call("POST", "/sandboxes", { templateID: "web", timeout: 60 })
  ).body;
  const deadline = async () =>
    Date.parse((await a.call("GET", `/v1/sandboxes/${id}`)).body.deadline) - it.clock.now();
  await a.call("POST", `/sandboxes/${id}/connect`, { timeout: 10 });
  expect(await deadline()).toBe(60_000);
  expect((await a.call("POST", `/sandboxes/${id}/connect`)).body.envdAccessToken).toBe(
    envdAccessToken,
  );
  expect(await deadline()).toBe(300_000);
  await a.call("PUT", `/v1/sandboxes/${id}/timeout`, { timeout: "5s" });
  expect(Date.parse((await a.call("GET", `/sandboxes/${id}`)).body.endAt) - it.clock.now()).toBe(
    5000,
  );
  expect((await a.call("DELETE", `/v1/sandboxes/${id}`)).status).toBe(202);
  expect(await a.call("GET", `/sandboxes/${id}`)).toMatchObject({
    status: 404,
    body: { code: 404 },
  });
  expect((await a.call("GET", "/v1/sandboxes?status=completed")).body.total).toBe(1);
});

test("a replica whose watch is behind finds a sandbox, however old its id", async () => {
  using it = await setUp();
  const [a, b] = [await it.replica(), await it.replica()];
  await it.addIdle();
  b.client.lagging = true;
  const { id } = await a.claim();
  it.clock.jump(3_600_000);
  expect((await b.call("GET", `/v1/sandboxes/${id}`)).status).toBe(200);
});

test("E2B's pages hold each sandbox once, in either order", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle(5);
  const ids = [];
  for (let i = 0; i < 5; i++) ids.push((await a.claim()).id);
  for (const order of ["asc", "desc"]) {
    const seen = [];
    for (let next = ""; next !== null; ) {
      const page = await a.call(
        "GET",
        `/v2/sandboxes?limit=2&state=running&state=paused&order=${order}${next && `&nextToken=${next}`}`,
      );
      seen.push(...page.body.map(({ sandboxID }) => sandboxID));
      next = page.headers.get("x-next-token");
    }
    expect(order === "asc" ? seen : seen.reverse()).toEqual(ids.toSorted());
  }
});

test("the key __proto__ is kept, and checked like any other", async () => {
  using it = await setUp();
  const a = await it.replica();
  await it.addIdle();
  const given = [];
  a.agents.init = async (_, { envVars }) => void given.push(envVars);
  const claim = (value) =>
    a.call(
      "POST",
      "/v1/sandboxes",
      `{"poolName":"web","metadata":{"__proto__":${value}},"envVars":{"__proto__":"v"}}`,
    );
  expect((await claim("1")).body.error).toStartWith("metadata.__proto__: must be text");
  const { metadata } = (await claim('"m"')).body;
  expect(JSON.stringify([metadata, given])).toBe('[{"__proto__":"m"},[{"__proto__":"v"}]]');
});

test.each([
  ["POST", "/v1/sandboxes", "{", 400, "The body is not valid JSON."],
  ["POST", "/v1/sandboxes", "", 400, "poolName: is required"],
  ["POST", "/v1/sandboxes", { poolName: "web", imag: "" }, 400, 'the nearest valid key is "image"'],
  ["POST", "/v1/sandboxes", " ".repeat(2 ** 20 + 1), 413, "1 MiB"],
  ["GET", "/v1/sandboxes?limit=0", undefined, 400, "limit: must be at least 1"],
  ["GET", "/v2/sandboxes?metadata=a%3D100%25", undefined, 400, "percent-encoded"],
  ["POST", "/v1/sandboxpools", {}, 405, "kubectl"],
  ["POST", "/secrets", {}, 501, "secrets"],
  ["POST", "/volumes", { name: "a" }, 403, "spec.volumes"],
  ["GET", "/volumecontent/a/file?path=b", undefined, 401, "token"],
  ["POST", "/sandboxes", { volumeMounts: [{ name: "a", path: "/a/../.davit" }] }, 400, "system's"],
  ["POST", "/sandboxes", { network: { maskRequestHost: "a\r\nb: c" } }, 400, "host name"],
  ["PUT", "/sandboxes/x/network", { allowOut: ["example.com"] }, 400, "host names"],
  ["PUT", "/sandboxes/x/network", { egressProxy: { address: "a" } }, 400, "egressProxy"],
  ["POST", "/sandboxes/x/fork", { count: 101 }, 400, "count"],
  ["POST", "/sandboxes/x/snapshots", { name: "A b" }, 400, "lower-case"],
  ["GET", "/absent", undefined, 404, "There is no route"],
])("bad request %# is refused with the cause", async (method, path, body, status, words) => {
  using it = await setUp();
  const reply = await (await it.replica()).call(method, path, body);
  expect([reply.status, reply.body.error ?? reply.body.message]).toEqual([
    status,
    expect.stringContaining(words),
  ]);
});

test("a fault's text and cause go to the log, and the tenant gets an id", async () => {
  using it = await setUp();
  const a = await it.replica();
  a.client.intercept = () =>
    Promise.reject(new Error("at 192.0.2.7", { cause: new Error("deeper") }));
  const { status, body } = await a.call("GET", "/v1/sandboxpools/other");
  const [{ errorId, err, stack }] = a.logged.filter(({ level }) => level === "error");
  expect([status, body.error, err]).toEqual([
    503,
    expect.stringContaining(errorId),
    "at 192.0.2.7: deeper",
  ]);
  expect(body.error).not.toContain("192.0.2.7");
  expect(stack).toContain("apis.test.ts");
});

test("a caller with no key costs no request, and a terminal token works once on any replica", async () => {
  using it = await setUp();
  const [a, b] = [await it.replica(), await it.replica()];
  await it.addIdle();
  const { id } = await a.claim();
  b.client.lagging = true;
  const { token } = (await a.call("POST", `/v1/sandboxes/${id}/exec-token`)).body;
  b.client.requests.length = 0;
  const open = (of, text) =>
    track(b.call("GET", `/v1/sandboxes/${of}/terminal?token=${text}`, undefined, ""));
  const strangers = [open(id, "x"), open(newSandboxId(it.clock.now()), "x")];
  await it.clock.advance(2000);
  expect([strangers.map(({ value }) => value.status), b.client.requests]).toEqual([[401, 401], []]);

  const both = [a, b].map(({ store }) => track(redeemTerminalToken(store, id, token)));
  await b.client.catchUp();
  await it.clock.advance(2000);
  expect(both.flatMap(({ value }) => value ?? [])).toEqual([a.caller.id]);
});
