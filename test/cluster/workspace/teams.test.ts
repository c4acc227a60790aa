// What a team can do with workspaces, and what binds them.

import { afterAll, beforeAll, expect, test } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  ConfigMaps,
  Deployments,
  Namespaces,
  Nodes,
  PersistentVolumeClaims,
  Pods,
} from "../../../src/kube/builtin.ts";
import { workspacePart } from "../../../src/parts.ts";
import { WorkspaceDeployments } from "../../../src/workspace/kinds.ts";
import { NodePortProvider } from "../../../src/workspace/routing/node-port.ts";
import { workspaceSettings } from "../../../src/workspace/settings.ts";
import { isActiveIn, Sweeper } from "../../../src/workspace/sweep.ts";
import { ResourceQuotas } from "../../../src/workspace/tenancy/resources.ts";
import {
  installCrds,
  kube,
  kubectl,
  newNamespace,
  STATE,
  untilHealth,
} from "../../support/cluster.ts";
import { davit as command } from "../../support/command.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";
import { kubeconfigFor } from "../../support/part-login.ts";
import { pageAt } from "../../support/traefik.ts";
import { httpd, literal, volume } from "../../support/workloads.ts";
import {
  deleteWorkspace,
  developerIn,
  endpoint,
  inlineKubeconfig,
  putClass,
  putKubeconfig,
  putWorkspace,
} from "./rig.ts";

const ENFORCE = "pod-security.kubernetes.io/enforce";
const IDLE = { app: { ...httpd(), replicas: 0 } };
const workspace = { provider: "nodePort", installation: "teams" };
const until = (ref, health?) => untilHealth(WorkspaceDeployments, ref, health);
const namesIn = async (kind, namespace) =>
  (await kube.list(kind, { namespace })).map((it) => it.metadata.name);
const metadataOf = async (name) => (await kube.get(Namespaces, { name })).metadata;

let davit;
let team: string;
let login: string;
async function start() {
  const config = { controllers: ["workspace"], namespace: "default", workspace };
  davit = await startDavit({ config, args: ["--kubeconfig", login] });
}
beforeAll(async () => {
  await installCrds();
  [team, login] = await Promise.all([
    newNamespace("team"),
    kubeconfigFor(workspacePart, workspace),
  ]);
  await start();
});
afterAll(() => davit.stop());

test.concurrent("a developer with edit rights takes a workspace through its life", async () => {
  const bin = join(STATE, "bin-with-ssh");
  mkdirSync(bin, { recursive: true });
  writeFileSync(join(bin, "ssh"), '#!/bin/sh\necho "$@"; exit 7\n', { mode: 0o755 });
  const env = { KUBECONFIG: await developerIn(team), PATH: `${bin}:${process.env.PATH}` };
  const ws = (args: string, stdin?) => command(["workspace", ...args.split(" ")], { env, stdin });
  const fails = async (args, said) =>
    expect(await ws(args)).toMatchObject({ code: 1, stderr: expect.stringContaining(said) });
  const serve = "echo started; trap exit TERM; httpd -f -p 8080 -h /www & wait";
  const app = { ...httpd(literal("desk")), command: ["sh", "-c", serve] };
  await putClass("desk", { app }, [endpoint("web", "HTTP"), endpoint("shell", "SSH")]);
  await putKubeconfig(team, "second", await inlineKubeconfig("member"));

  const [created, far] = await Promise.all([
    ws("create desk --class desk"),
    ws("create desk-far --class desk --on second"),
  ]);
  expect(created).toMatchObject({ code: 0, stderr: expect.stringContaining("app: Ready") });
  const [web, shell] = created.stdout.match(/\w+:\/\/\S+/g);
  expect([far.code, await pageAt(web), await pageAt(shell)]).toEqual([0, "desk", "desk"]);
  expect((await ws("list")).stdout).toMatch(new RegExp(`desk +desk +Ready +${web}`));
  for (const args of ["logs desk", "logs desk-far app --tail 5"])
    await eventuallyPasses(async () =>
      expect(await ws(args)).toEqual({ code: 0, stdout: "started\n", stderr: "" }),
    );
  expect((await ws("ssh desk --proxy", "GET / HTTP/1.0\r\n\r\n")).stdout).toEndWith("\r\n\r\ndesk");
  const { hostname, port } = new URL(shell);
  expect(await ws("ssh desk -l me -- -v uname")).toMatchObject({
    code: 7,
    stdout: `-p ${port} -o HostKeyAlias=desk.${team}.davit -l me ${hostname} -v uname\n`,
  });
  await fails("create desk --class desk", "already has a workspace desk");
  await fails("create a.b --class desk", "no dots");
  await fails("create lost --class absent", "ClassNotFound");
  await fails("logs desk db", "it has app");
  await fails("delete desk", "nothing was deleted");

  expect((await ws("stop desk")).code).toBe(0);
  expect((await ws("list")).stdout).toMatch(/desk +desk +Stopped/);
  await fails("ssh desk", "davit workspace start desk");
  expect((await ws("start desk")).stdout).toContain(web);
  const ends = [ws("delete desk", "desk\n"), ws("delete lost -y"), ws("delete desk-far -y")];
  expect((await Promise.all(ends)).map(({ code }) => code)).toEqual([0, 0, 0]);
  await fails("start desk", "there is no workspace desk");
});

test.concurrent("a team's Pod Security level binds its workspace, and so does the class's quota", async () => {
  const strict = await newNamespace("strict", { [ENFORCE]: "restricted" });
  const refusal = (ref, text) =>
    eventually(async () => (await until(ref, { state: "stalled" })).health.message.includes(text));
  await putClass("root", { app: httpd() }, []);
  await putClass("bounded", { app: httpd() }, [], { quota: { pods: 0 } });
  const rooted = await putWorkspace(strict, "rooted", "root");
  const bounded = await putWorkspace(team, "bounded", "bounded");
  await Promise.all([refusal(rooted, "PodSecurity"), refusal(bounded, "exceeded quota")]);
  expect([await namesIn(Pods, "ws-rooted"), await namesIn(Pods, "ws-bounded")]).toEqual([[], []]);

  await kube.patch(
    Namespaces,
    { name: strict },
    { metadata: { labels: { [ENFORCE]: "baseline" } } },
  );
  await eventually(async () => (await metadataOf("ws-rooted")).labels[ENFORCE] === "baseline");
  await putClass("bounded", IDLE, []);
  await eventually(async () => (await namesIn(ResourceQuotas, "ws-bounded")).length === 0);
  await Promise.all([rooted, bounded].map(deleteWorkspace));
});

test.concurrent("a class bounds how many a team has, and a freed place is taken", async () => {
  await putClass("scarce", IDLE, [], { maxPerNamespace: 2 });
  const refs = await Promise.all(["s1", "s2", "s3"].map((it) => putWorkspace(team, it, "scarce")));
  const reasons = await eventually(async () => {
    const all = await Promise.all(refs.map((ref) => kube.get(WorkspaceDeployments, ref)));
    const found = all.map(({ status }) => status.conditions[0].reason);
    expect(found.toSorted()).toEqual(["Ready", "Ready", "TooManyWorkspaces"]);
    return found;
  });
  const [waiting] = refs.splice(reasons.indexOf("TooManyWorkspaces"), 1);
  await deleteWorkspace(refs.pop());
  await until(waiting);
  await Promise.all([waiting, ...refs].map(deleteWorkspace));
});

test.concurrent("an edit can wait for the next start, and can bring a GPU", async () => {
  const [node] = await kube.list(Nodes);
  const capacity = { "example.com/gpu": "1" };
  await kube.patch(Nodes, node.metadata, { status: { capacity } }, { subresource: "status" });
  const allowedOverrides = { environment: ["A"] };
  const web = [endpoint("web", "HTTP")];
  await putClass("later", { app: httpd(literal("old")) }, web, { allowedOverrides });
  const overrides = { app: { environment: { A: literal("a") } } };
  const ref = await putWorkspace(team, "later", "later", { overrides });
  const [{ url }] = (await until(ref)).status.access;
  const deployment = () => kube.get(Deployments, { namespace: "ws-later", name: "app" });
  const before = await deployment();

  const edit = (more) =>
    putClass("later", { app: httpd(literal("new")) }, web, {
      updatePolicy: "OnNextStart",
      extendedResources: { app: { "example.com/gpu": 1 } },
      ...more,
    });
  await edit({ allowedOverrides });
  await eventually(async () => (await until(ref)).status.updatePending);
  expect([(await deployment()).spec, await pageAt(url)]).toEqual([before.spec, "old"]);

  // With its override no longer allowed, it still stops, and says so.
  await edit({});
  await putWorkspace(team, "later", "later", { overrides, suspend: true });
  await eventuallyPasses(async () =>
    expect((await until(ref, { state: "stalled" })).status.workloads).toEqual([
      { id: "app", state: "Stopped", replicas: "0/0" },
    ]),
  );
  await eventually(
    async () => (await kube.get(Nodes, node.metadata)).status.allocatable["example.com/gpu"],
  );
  await putWorkspace(team, "later", "later");
  expect([(await until(ref)).status.updatePending, await pageAt(url)]).toEqual([undefined, "new"]);
  const pods = await kube.list(Pods, { namespace: "ws-later" });
  const pod = pods.find(({ metadata }) => !metadata.deletionTimestamp);
  expect(pod.spec.containers[0].resources).toEqual({ requests: capacity, limits: capacity });
  await deleteWorkspace(ref);
});

test("what happens while davit is down: orphaning keeps all, and an upgrade changes nothing", async () => {
  const persistence = volume("tmp", "/scratch", "delete-on-destroy");
  await putClass("scratch", { app: { ...IDLE.app, persistence } }, []);
  const strict = await newNamespace("strict");
  const modes = ["orphan", "foreground", "background"];
  const refs = await Promise.all(
    [...modes, "earlier"].map((name) => putWorkspace(strict, name, "scratch")),
  );
  await Promise.all(refs.map((ref) => until(ref)));
  const [orphan, , , earlier] = refs;
  await davit.stop();
  for (const mode of modes)
    await kubectl(["delete", "wsd", "-n", strict, mode, `--cascade=${mode}`, "--wait=false"]);
  for (const ref of refs)
    await eventually(
      async () => (await kube.get(WorkspaceDeployments, ref)).metadata.finalizers.length === 1,
    );
  // As the first release left it, in a team that has a level.
  await kubectl(["annotate", "namespace", "ws-earlier", "davit.dev/team-"]);
  await kubectl(["label", "namespace", strict, `${ENFORCE}=restricted`]);
  await kube.patch(
    WorkspaceDeployments,
    earlier,
    { status: { workloads: null } },
    { subresource: "status" },
  );
  await start();

  await eventually(async () => (await namesIn(WorkspaceDeployments, strict)).length === 1);
  const provider = new NodePortProvider(workspaceSettings.parse({}), "teams");
  await new Sweeper(provider, "teams", { info() {}, warn() {} }).sweepOrphans({
    management: kube,
    kubeconfigs: async () => [],
    isActiveWorkspace: isActiveIn(kube),
  });
  const claims = (mode) => namesIn(PersistentVolumeClaims, `ws-${mode}`);
  await eventuallyPasses(async () =>
    expect(await Promise.all(modes.map(claims))).toEqual([["app-tmp"], [], []]),
  );
  expect(await namesIn(Deployments, "ws-orphan")).toEqual(["app"]);

  await eventually(async () => (await until(earlier)).status.workloads);
  expect((await metadataOf("ws-earlier")).labels[ENFORCE]).toBeUndefined();
  await putWorkspace(strict, "earlier", "scratch", { suspend: true });
  await eventually(async () => (await metadataOf("ws-earlier")).labels[ENFORCE]);

  await until(await putWorkspace(strict, "orphan", "scratch"));
  await Promise.all([orphan, earlier].map(deleteWorkspace));
  await eventuallyPasses(async () =>
    expect([await claims("orphan"), await namesIn(ConfigMaps, strict)]).toEqual([
      [],
      ["kube-root-ca.crt"],
    ]),
  );
});
