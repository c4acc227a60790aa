// OpenSSH's client, to Dropbear in a workspace on a node port.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { join } from "node:path";
import { WorkspaceDeployments } from "../../src/workspace/kinds.ts";
import {
  deleteWorkspace,
  developerIn,
  endpoint,
  putClass,
  putWorkspace,
} from "../cluster/workspace/rig.ts";
import { installCrds, kube, kubectl, newNamespace, STATE } from "../support/cluster.ts";
import { davit as command, DAVIT, output, run } from "../support/command.ts";
import { startDavit } from "../support/davit.ts";
import { eventually } from "../support/eventually.ts";
import { httpd, literal } from "../support/workloads.ts";

const id = join(STATE, `ssh-${crypto.randomUUID()}`);
const options = ["-F", "/dev/null", "-i", id].concat(
  [
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "BatchMode=yes",
    "StrictHostKeyChecking=accept-new",
    `UserKnownHostsFile=${id}.hosts`,
  ].flatMap((it) => ["-o", it]),
);

let davit;
let team: string;
let env;

beforeAll(async () => {
  await installCrds();
  team = await newNamespace("team");
  const workspace = { provider: "nodePort", installation: "ssh" };
  davit = await startDavit({ config: { controllers: ["workspace"], workspace } });
  env = { KUBECONFIG: await developerIn(team) };
  await output(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", id]);
  const serve = "mkdir -p /etc/dropbear /root/.ssh; cp /key /root/.ssh/authorized_keys";
  const app = {
    artifact: { kind: "image", image: "localhost/ssh:1" },
    command: ["sh", "-c", `${serve}; exec dropbear -FERs -p 2222`],
    files: { "/key": literal(await Bun.file(`${id}.pub`).text()) },
    ports: { ssh: { port: 2222 } },
    health: { kind: "tcp", port: 2222, intervalSeconds: 1 },
  };
  await putClass("shell", { app }, [endpoint("shell", "SSH", { port: 2222 })]);
  await output([DAVIT, "workspace", "create", "shell", "--class", "shell"], { env });
});

afterAll(async () => {
  const left = await kube.list(WorkspaceDeployments, { namespace: team });
  await Promise.all(left.map(({ metadata }) => deleteWorkspace(metadata)));
  await davit?.stop();
});

const ssh = (script: string, stdin?: string) =>
  command(["workspace", "ssh", "shell", "-l", "root", "--", ...options, script], { env, stdin });

test("ssh runs a command, with its input and exit code, and files the host key by name", async () => {
  // The node's rules follow the Pod's readiness by a moment.
  await eventually(async () => (await ssh("true")).code === 0);
  expect(await ssh("tr a-z A-Z; exit 7", "hello")).toMatchObject({ code: 7, stdout: "HELLO" });
  expect(await Bun.file(`${id}.hosts`).text()).toStartWith(`shell.${team}.davit `);
});

test("as a ProxyCommand, it carries megabytes both ways and ends with the session", async () => {
  const proxy = `ProxyCommand=${DAVIT} workspace ssh shell --proxy`;
  const stdin = crypto.getRandomValues(Buffer.alloc(4 << 20)).toString("hex");
  const { code, stdout } = await run(["ssh", ...options, "-o", proxy, "root@editor", "cat"], {
    env,
    stdin,
  });
  expect([code, Bun.hash(stdout)]).toEqual([0, Bun.hash(stdin)]);
});

test("an endpoint with a login gets no node port", async () => {
  const app = { ...httpd(), replicas: 0 };
  await putClass("guarded", { app }, [endpoint("web", "HTTP")], { login: true });
  const ref = await putWorkspace(team, "guarded", "guarded");
  const [{ url, message }] = await eventually(
    async () => (await kube.get(WorkspaceDeployments, ref)).status.access,
  );
  expect([url, message]).toEqual([undefined, expect.stringContaining("the gateway provider")]);
  expect(await kubectl(["get", "service", "-n", "ws-guarded"])).not.toContain("NodePort");
});
