// exec, logs, the terminal and the catalog, over HTTP and from the command line.
import { afterAll, expect, test } from "bun:test";
import { installCrds, kubectl, newNamespace } from "../../support/cluster.ts";
import { davit as runDavit } from "../../support/command.ts";
import { eventually } from "../../support/eventually.ts";
import { createPool, startSandboxDavit } from "../../support/sandbox.ts";

await installCrds();
const davit = await startSandboxDavit();
const namespace = await newNamespace("rest");
const container = {
  name: "main",
  image: "localhost/busybox:1",
  ports: [{ name: "web", containerPort: 8080 }],
  command: ["sh", "-c", "trap exit TERM; echo one; echo two; sleep inf & wait"],
};
await createPool(namespace, "plain", {
  warm: 0,
  agent: "None",
  template: { spec: { containers: [container] } },
});
await eventually(
  async () =>
    (await davit.call("GET", `/v1/sandboxpools/plain?namespace=${namespace}`)).status === 200,
);
const { sandboxId, endpoints } = await davit.claim(namespace, "plain");
const path = `/v1/sandboxes/${sandboxId}`;
const cli = (args, stdin) =>
  runDavit(["sandbox", ...args], { env: { DAVIT_API_URL: `http://${davit.listen.api}` }, stdin });

afterAll(async () => {
  await davit.stop();
  await kubectl(["delete", "sbp,pods", "--all", "-n", namespace, "--wait=false"]);
});

test("exec gives the exit code and both streams, within its limits", async () => {
  expect(await davit.exec(sandboxId, "echo out; echo err >&2; exit 3")).toEqual({
    exitCode: 3,
    stdout: "out\n",
    stderr: "err\n",
    truncated: false,
  });
  const flood = await davit.exec(sandboxId, "yes | head -c 3000000");
  expect([flood.stdout.length, flood.truncated]).toEqual([1024 * 1024, true]);
  expect(
    (await davit.call("POST", `${path}/exec`, { command: "sleep 20", timeoutSeconds: 1 })).status,
  ).toBe(504);
  expect((await davit.call("POST", `${path}/exec`, { command: ["/absent"] })).body.errorCode).toBe(
    "EXEC_FAILED",
  );
});

test("logs come whole, by their tail, and as a stream", async () => {
  const lines = async (query) =>
    (await davit.call("GET", `${path}/logs${query}`)).body.entries.map(({ log }) => log);
  expect(await lines("")).toEqual(["one", "two"]);
  expect(await lines("?lines=1")).toEqual(["two"]);
  expect((await davit.call("GET", `${path}/logs?lines=10001`)).status).toBe(400);
  const stream = await fetch(`http://${davit.listen.api}${path}/logs/stream`, {
    headers: { "agentbox-api-key": davit.key },
  });
  await davit.exec(sandboxId, "echo three > /proc/1/fd/1");
  let text = "";
  for await (const chunk of stream.body) {
    text += Buffer.from(chunk);
    if (text.includes("three")) break;
  }
  expect(
    text
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).log),
  ).toEqual(["one", "two", "three"]);
});

test("a terminal token opens one shell, which resizes and reports its exit", async () => {
  const { token } = (await davit.call("POST", `${path}/exec-token`)).body;
  const socket = new WebSocket(`ws://${davit.listen.api}${path}/terminal?token=${token}`);
  const closed = new Promise((resolve) => socket.addEventListener("close", resolve));
  let screen = "";
  socket.onmessage = ({ data }) => {
    screen += data;
  };
  await new Promise((resolve) => socket.addEventListener("open", resolve));
  socket.send(JSON.stringify({ op: "resize", cols: 101, rows: 33 }));
  await eventually(
    () => {
      socket.send(JSON.stringify({ op: "stdin", data: "stty size\n" }));
      return screen.includes("33 101");
    },
    { everyMs: 300 },
  );
  socket.send(Buffer.from("exit 7\n"));
  expect((await closed).reason).toBe("exit 7");
  expect((await fetch(`http://${davit.listen.api}${path}/terminal?token=${token}`)).status).toBe(
    401,
  );
});

test("readiness, endpoints, pools and the OpenAPI document are served", async () => {
  expect((await davit.call("GET", `${path}/is_ready`)).body).toEqual({ sandboxId, ready: true });
  expect(endpoints.web.url).toStartWith(`http://8080-${sandboxId}.localhost:`);
  const [pool] = (await davit.call("GET", `/v1/sandboxpools?namespace=${namespace}`)).body.items;
  expect([pool.name, pool.spec.template]).toEqual(["plain", undefined]);
  expect((await davit.call("DELETE", "/v1/sandboxpools/plain")).status).toBe(405);
  expect((await davit.call("GET", "/v1/sandbox-templates/absent")).status).toBe(404);
  const document = await (await fetch(`http://${davit.listen.api}/openapi.json`)).json();
  expect(
    document.paths["/v1/sandboxes"].post.requestBody.content["application/json"].schema.properties,
  ).toContainKeys(["poolName", "snapshot"]);
});

test("a person creates, lists, enters and kills a sandbox from the command line", async () => {
  const id = (await cli(["create", "plain", "-n", namespace])).stdout.trim();
  expect((await cli(["list", "-n", namespace])).stdout).toMatch(
    new RegExp(`${id}\\s+plain\\s+plain-\\w+\\s+Running`),
  );
  expect((await cli(["list"])).stdout).toBe("No sandboxes in the namespace default.\n");
  expect(await cli(["exec", id, "--", "sh", "-c", "echo 'a  b'; exit 4"])).toEqual({
    stdout: "a  b\n",
    stderr: "",
    code: 4,
  });
  expect(await cli(["shell", id], "echo $((6 * 7)); exit 5\n")).toMatchObject({
    stdout: expect.stringContaining("42"),
    code: 5,
  });
  expect((await cli(["logs", id])).stdout).toBe("one\ntwo\n");
  expect((await cli(["kill", id])).code).toBe(0);
  expect(await cli(["kill", id])).toMatchObject({
    stderr: expect.stringContaining("was not found"),
    code: 1,
  });
});
