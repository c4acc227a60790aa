// The login thread, over real sockets, with a server on loopback as the workspace.

import { afterAll, beforeAll, beforeEach, expect, test } from "bun:test";
import { identityIn } from "../../../src/router/login/oidc.ts";
import { idleTokenOf, seal } from "../../../src/router/login/seal.ts";
import { LoginThread } from "../../../src/router/login/thread.ts";
import { freePorts } from "../../support/command.ts";
import { eventually } from "../../support/eventually.ts";

const KEY = "k".repeat(64);
const HOUR = 3_600_000;
const ann = { kind: "User", name: "ann" };
const reached: Headers[] = [];
const woken: string[] = [];

const workload = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  fetch(request, server) {
    reached.push(request.headers);
    return server.upgrade(request) ? undefined : new Response(request.body ?? "page");
  },
  websocket: { message: (socket, message) => void socket.send(message) },
});
const pod = { uid: "p", ip: "127.0.0.1", port: workload.port, isReady: true };
const siteOf = (name: string, more = {}) => ({
  origin: `https://${name}.ws.test`,
  workspace: { namespace: "team", name, uid: `uid-${name}` },
  owners: [ann],
  siblings: [`https://${name}.ws.test`, `https://${name}-api.ws.test`],
  state: "running",
  progress: "",
  pods: [pod],
  ...more,
});

/** A ticket is its holder's name. */
const main = {
  redeem: async (_workspace, user) => (user ? { user, groups: ["staff"] } : undefined),
  wake: ({ name }) => void woken.push(name),
  log() {},
};
const settings = { listen: { host: "127.0.0.1", port: 0 }, sessionMs: HOUR };
let thread: LoginThread;
let session: string;

function show(ofDev = {}, more = {}, to = thread) {
  const sites = new Map([
    ["dev.ws.test", siteOf("dev", ofDev)],
    ["other.ws.test", siteOf("other")],
  ]);
  return to.show({ sites, key: KEY, freshUntil: Date.now() + HOUR, ...more });
}

const get = (path: string, headers = {}, init = {}, { port } = thread) =>
  fetch(`http://127.0.0.1:${port}${path}`, {
    headers: { host: "dev.ws.test", ...headers },
    redirect: "manual",
    ...init,
  });
const statusWith = async (headers = {}) => (await get("/", { cookie: session, ...headers })).status;
const logIn = async (user: string) =>
  (await get(`/.davit/link?ticket=${user}`)).headers.get("set-cookie");

async function openSocket() {
  const headers = { host: "dev.ws.test", cookie: session };
  const socket = new WebSocket(`ws://127.0.0.1:${thread.port}/`, { headers });
  await new Promise((resolve, reject) =>
    Object.assign(socket, { onopen: resolve, onerror: reject }),
  );
  return socket;
}

function echo(socket: WebSocket, text: string) {
  socket.send(text);
  return new Promise((resolve) => socket.addEventListener("message", ({ data }) => resolve(data)));
}

beforeAll(async () => {
  thread = new LoginThread(settings, main);
  await eventually(() => !thread.problem);
  await show();
  session = (await logIn("ann")).split(";")[0];
});
beforeEach(async () => {
  await show();
  reached.length = 0;
  woken.length = 0;
});
afterAll(async () => {
  await workload.stop(true);
  await thread.drain();
});

test("a session is a cookie for one host, which the workload never gets", async () => {
  expect(await logIn("ann")).toMatch(
    /^__Host-davit-session=[\w.-]+; Path=\/; Max-Age=3600; HttpOnly; SameSite=Lax; Secure$/,
  );
  const cookie = `a=1; ${session}; __Host-davit-login=x;davit-session=y; my-davit-session=2`;
  const body = "x".repeat(1 << 20);
  expect(await (await get("/", { cookie }, { method: "POST", body })).text()).toBe(body);
  expect(await statusWith({ host: "DEV.ws.test:443" })).toBe(200);
  expect(reached.map((it) => it.get("cookie"))).toEqual(["a=1; my-davit-session=2", null]);
  expect((await get("/.davit/logout")).headers.get("set-cookie")).toContain("Max-Age=0");
});

const sealed = (expires: number, key = KEY) => {
  const scope = ["session", "https://dev.ws.test", "uid-dev"];
  return `__Host-davit-session=${seal(key, scope, { user: "ann", groups: [], expires })}`;
};

test("nothing but an owner's current session for this workspace is admitted", async () => {
  const later = Date.now() + HOUR;
  const cookies = [
    "",
    "__Host-davit-session=.",
    session.slice(0, -1),
    session.replace("__Host-", ""),
    sealed(Date.now() - 1),
    sealed(later, "another key"),
  ];
  for (const cookie of cookies)
    expect([cookie, await statusWith({ cookie })]).toEqual([cookie, 401]);
  expect(await statusWith({ host: "other.ws.test" })).toBe(401);
  expect(await statusWith({ host: "absent.ws.test" })).toBe(404);
  expect([await logIn("bob"), await logIn("")]).toEqual([null, null]);
  await show({ workspace: { namespace: "team", name: "dev", uid: "its successor" } });
  expect(await statusWith()).toBe(401);
  expect(reached).toEqual([]);
  await show();
  expect(await statusWith({ cookie: `__Host-davit-session=old; ${sealed(later)}` })).toBe(200);
});

test("a session that has been admitted still expires", async () => {
  const cookie = sealed(Date.now() + 500);
  expect(await eventually(async () => (await statusWith({ cookie })) === 401)).toBe(true);
});

test.each([
  ["a stale view", { freshUntil: 0 }],
  ["no key", { key: undefined }],
])("with %s, it fails closed", async (_name, more) => {
  await show({}, more);
  expect([await statusWith(), await logIn("ann"), reached]).toEqual([503, null, []]);
});

test.each([
  [200, { origin: "https://dev.ws.test" }],
  [200, { origin: "https://dev-api.ws.test", "sec-fetch-site": "same-site" }],
  [200, { origin: "null", "sec-fetch-site": "same-origin" }],
  [200, { "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" }],
  [200, { "sec-fetch-site": "same-site", referer: "https://dev-api.ws.test/" }],
  [403, { origin: "https://other.ws.test" }],
  [403, { origin: "http://dev.ws.test" }],
  [403, { origin: "null" }],
  [403, { "sec-fetch-site": "same-site", "sec-fetch-dest": "script" }],
])("an owner's browser gets %d with %j", async (status, headers) => {
  expect(await statusWith(headers)).toBe(status);
});

test("a WebSocket outlasts a new owner and an unready Pod, and not a removed owner", async () => {
  const socket = await openSocket();
  const bob = { kind: "User", name: "bob" };
  await show({ owners: [bob, ann], pods: [{ ...pod, isReady: false }] });
  expect([await echo(socket, "still here"), await statusWith()]).toEqual(["still here", 503]);
  await show({ owners: [bob] });
  await eventually(() => socket.readyState === WebSocket.CLOSED);
  expect(await statusWith()).toBe(401);
});

test("only an owner's request wakes it, and never one that is suspended", async () => {
  await show({ state: "suspended" });
  expect(await (await get("/", { cookie: session })).text()).toContain(
    "workspace start dev -n team",
  );
  await show({ state: "asleep", progress: "<b>é</b>" });
  expect([(await get("/")).status, woken]).toEqual([401, []]);
  const waiting = await get("/", { cookie: session });
  expect([waiting.status, waiting.headers.get("refresh")]).toEqual([503, "2"]);
  expect(await waiting.text()).toContain("&lt;b&gt;&#233;&lt;/b&gt;");
  expect([await eventually(() => woken), reached]).toEqual([["dev"], []]);
  await show({ pods: [{ ...pod, port: freePorts(1)[0] }] });
  expect(await (await get("/", { cookie: session })).text()).toContain("not listening");
});

test("an open connection is use and a stranger's request is not, as only the leader is told", async () => {
  const idleMs = async () =>
    (await get("/.davit/idle", { authorization: `Bearer ${idleTokenOf(KEY)}` })).json();
  const socket = await openSocket();
  const start = (await idleMs())["uid-other"];
  const report = await eventually(async () => {
    await get("/", { host: "other.ws.test" });
    const now = await idleMs();
    return now["uid-other"] > start + 500 && now["uid-dev"] < 100 && now;
  });
  expect(Object.keys(report)).toEqual(["uid-dev", "uid-other"]);
  socket.close();
  await eventually(async () => (await idleMs())["uid-dev"] > 200);
  expect((await get("/.davit/idle", { cookie: session })).status).toBe(404);
});

test("with a provider that is down, nobody gets in, a link does not help, and sessions hold", async () => {
  const oidc = {
    issuer: `http://127.0.0.1:${freePorts(1)[0]}`,
    clientId: "davit",
    redirectUrl: "https://login.ws.test/.davit/callback",
    scopes: [],
  };
  const logged = [];
  const other = new LoginThread(
    { ...settings, oidc },
    { ...main, log: (...it) => logged.push(it) },
  );
  await eventually(() => !other.problem);
  await show({}, {}, other);
  const replies = await Promise.all([
    get("/", { accept: "text/html" }, {}, other),
    get("/.davit/link?ticket=ann", {}, {}, other),
    get("/.davit/callback?state=x&code=y", { host: "login.ws.test" }, {}, other),
    get("/", { cookie: session }, {}, other),
  ]);
  expect(replies.map(({ status }) => status)).toEqual([502, 404, 400, 200]);
  expect((await eventually(() => logged))[0][2]).toBe("A login failed");
  await other.drain();
});

test("a port that is taken is named, and is used once it is free", async () => {
  const taken = Bun.listen({ hostname: "127.0.0.1", port: freePorts(1)[0], socket: { data() {} } });
  const other = new LoginThread(
    { ...settings, listen: { host: "127.0.0.1", port: taken.port } },
    main,
  );
  await show({}, {}, other);
  await eventually(() => other.problem?.includes("(listen.workspaces)"));
  taken.stop(true);
  await eventually(() => !other.problem);
  expect((await get("/", { cookie: session }, {}, other)).status).toBe(200);
  await other.drain();
});

test.each([
  [
    { email: "a@b", groups: ["x", 1] },
    { user: "a@b", groups: ["x"] },
  ],
  [
    { email: "a@b", email_verified: "true", groups: "x" },
    { user: "a@b", groups: ["x"] },
  ],
  [{ email: "a@b", email_verified: "false" }, "The provider has not verified the address a@b."],
  [{ sub: "1" }, 'The provider gave no usable claim "email".'],
])("the claims %j", (claims, expected) => {
  expect(identityIn(claims, { usernameClaim: "email", groupsClaim: "groups" })).toEqual(expected);
});
