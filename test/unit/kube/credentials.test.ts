// Logins against a server whose certificate comes from an intermediate CA.
import { afterAll, beforeEach, expect, test } from "bun:test";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { KubeClient } from "../../../src/kube/client.ts";
import { findLogin } from "../../../src/kube/credentials.ts";
import { exec } from "../../../src/kube/exec.ts";
import { Transport } from "../../../src/kube/transport.ts";
import { DAVIT, davit, output } from "../../support/command.ts";
import { eventually } from "../../support/eventually.ts";

const folder = mkdtempSync(join(tmpdir(), "davit-login-"));
const read = (name) => readFileSync(join(folder, name), "utf8");
for (const [name, more] of [
  ["root", ""],
  ["middle", "-CA root.crt -CAkey root.key"],
  ["sibling", "-CA root.crt -CAkey root.key"],
  ["server", "-CA middle.crt -CAkey middle.key -addext subjectAltName=IP:127.0.0.1"],
]) {
  const command = `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.crt ${more}`;
  await output(command.trim().split(" "), { cwd: folder });
}

let seen;
let tunnels;
const server = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  tls: { cert: read("server.crt"), key: read("server.key") },
  fetch(request, self) {
    seen.push(Object.fromEntries(request.headers));
    if (request.headers.get("authorization") === "Bearer 1-revoked")
      return new Response("", { status: 401 });
    return self.upgrade(request) ? undefined : Response.json({ items: [], metadata: {} });
  },
  websocket: {
    open: (socket) => void socket.send(Buffer.from('\x03{"status":"Success"}')),
    message() {},
  },
});
const proxy = createServer((client) =>
  client.once("data", (head) => {
    tunnels.push(head.toString().split(" HTTP/")[0]);
    const upstream = connect(server.port, "127.0.0.1");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(upstream).pipe(client);
    for (const socket of [client, upstream]) socket.on("error", () => socket.destroy());
  }),
);
await new Promise((resolve) => proxy.listen(0, "127.0.0.1", resolve));

beforeEach(() => {
  [seen, tunnels] = [[], []];
  writeFileSync(join(folder, "runs"), "");
});
afterAll(() => {
  server.stop(true);
  proxy.close();
  rmSync(folder, { recursive: true });
});

function kubeconfig(user, cluster = {}) {
  const file = join(folder, "config");
  const used = { server: server.url.origin, "certificate-authority": "middle.crt", ...cluster };
  const config = {
    "current-context": "c",
    contexts: [
      { name: "c", context: { cluster: "c", user: "u", namespace: null } },
      { name: "unused", context: null },
    ],
    clusters: [
      { name: "unused", cluster: {} },
      { name: "c", cluster: used },
    ],
    users: [{ name: "u", user }],
  };
  writeFileSync(file, JSON.stringify(config));
  return file;
}

const clientOf = (user, cluster?) =>
  new KubeClient(new Transport(findLogin({ kubeconfig: kubeconfig(user, cluster) })));

async function requestAndExec(kube) {
  await kube.send({ path: "/api" });
  const session = await exec(kube, { namespace: "a", name: "b" }, { command: [], onOutput() {} });
  await session.exited;
  session.close();
}

/** `script` sets $token, and may set $more to further fields of the status. */
function plugin(script, fields = {}) {
  const whole = `echo "$KUBERNETES_EXEC_INFO" >>"$RUNS"; run=$(wc -l <"$RUNS"); ${script}; printf '{"status":{"token":"%s"%s}}' "$token" "$more"`;
  const env = [{ name: "RUNS", value: join(folder, "runs") }];
  const apiVersion = "client.authentication.k8s.io/v1";
  return { exec: { apiVersion, command: "sh", args: ["-c", whole], env, ...fields } };
}

test("an intermediate CA is trusted, and another of the same root is not", async () => {
  await requestAndExec(clientOf({ token: "t" }));
  const stranger = clientOf({ token: "t" }, { "certificate-authority": "sibling.crt" });
  await expect(stranger.send({ path: "/api" })).rejects.toThrow("cannot reach the API server");
  expect(seen).toHaveLength(2);
});

test("only the cluster in use needs a server", () => {
  expect(findLogin({ kubeconfig: kubeconfig(null) }).namespace).toBe("default");
  expect(() => clientOf({}, { server: null })).toThrow('its cluster "c" has no server');
});

test("requests and streams impersonate, and go through the proxy", async () => {
  const user = {
    token: "t",
    as: "viewer",
    "as-uid": "7",
    "as-groups": ["readers"],
    "as-user-extra": { "example.com/reason": ["audit"] },
  };
  await requestAndExec(clientOf(user, { "proxy-url": `http://127.0.0.1:${proxy.address().port}` }));
  const expected = expect.objectContaining({
    authorization: "Bearer t",
    "impersonate-user": "viewer",
    "impersonate-uid": "7",
    "impersonate-group": "readers",
    "impersonate-extra-example.com%2freason": "audit",
  });
  expect(seen).toEqual([expected, expected]);
  expect(tunnels).toEqual(Array(2).fill(`CONNECT 127.0.0.1:${server.port}`));
});

test.each([
  [{ "as-groups": ["a"] }, 'as-groups without a user in "as"'],
  [{ as: "u", "as-groups": ["a", "b"] }, "several values in as-groups"],
])("%j is refused, and never sent as the user's own login", (user, cause) => {
  expect(() => clientOf({ token: "t", ...user })).toThrow(cause);
});

test("a plugin is told of the cluster, and runs once more for many refused requests", async () => {
  const extensions = [{ name: "client.authentication.k8s.io/exec", extension: { audience: "a" } }];
  const user = plugin('token=$run; [ "$run" != 1 ] || token=1-revoked', {
    provideClusterInfo: true,
    interactiveMode: "Never",
  });
  const kube = clientOf(user, { extensions });
  await Promise.all(Array.from({ length: 5 }, () => kube.send({ path: "/api" })));
  const runs = read("runs").trim().split("\n");
  expect(runs).toHaveLength(2);
  expect(JSON.parse(runs[0]).spec).toEqual({
    interactive: false,
    cluster: {
      server: server.url.origin,
      "certificate-authority-data": btoa(read("middle.crt")),
      config: { audience: "a" },
    },
  });
});

test("an expired token is not sent again", async () => {
  const kube = clientOf(plugin(`token=$run; more=',"expirationTimestamp":"2001-01-01T00:00:00Z"'`));
  await requestAndExec(kube);
  expect(seen.map(({ authorization }) => authorization)).toEqual(["Bearer 1", "Bearer 2"]);
});

test("a plugin prompts on the terminal", async () => {
  const file = kubeconfig(plugin("echo Code: >&2; read -r token", { interactiveMode: "Always" }));
  let screen = "";
  const child = Bun.spawn([DAVIT, "stack", "status", "--kubeconfig", file], {
    terminal: {
      data(_, bytes) {
        screen += Buffer.from(bytes).toString();
      },
    },
  });
  await eventually(() => screen.includes("Code:"));
  child.terminal.write("123456\n");
  expect([await child.exited, seen[0].authorization]).toEqual([0, "Bearer 123456"]);
  child.terminal.close();
});

test.each([
  [plugin("token=t", { interactiveMode: "Always" }), /needs a terminal/],
  [plugin("echo Log in first >&2; exit 3"), /Log in first\n.*exit code 3/],
  [plugin("echo hunter2"), /^davit: the credential plugin sh printed no ExecCredential[a-z ]*\n$/],
  [plugin("", { command: "no-such-plugin", installHint: "Get it." }), /not installed\. Get it\./],
])("a plugin that fails says why (%#)", async (user, cause) => {
  const { code, stderr } = await davit(["stack", "status", "--kubeconfig", kubeconfig(user)]);
  expect([code, stderr, seen]).toEqual([1, expect.stringMatching(cause), []]);
});
