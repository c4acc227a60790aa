// The compiled binary as a process: its needs, its start and its stop.

import { expect, test } from "bun:test";
import { cpSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Leases, Namespaces } from "../../../src/kube/builtin.ts";
import { KubeClient } from "../../../src/kube/client.ts";
import { findLogin } from "../../../src/kube/credentials.ts";
import { Transport } from "../../../src/kube/transport.ts";
import { remoteRouters } from "../../../src/router/control-plane/remote.ts";
import { SandboxPools } from "../../../src/sandbox/kinds.ts";
import { startApiProxy } from "../../support/api-proxy.ts";
import {
  apply,
  installCrds,
  kube,
  kubeconfigOf,
  kubectl,
  newNamespace,
  STATE,
  untilHealth,
} from "../../support/cluster.ts";
import { davit as cli, DAVIT, output } from "../../support/command.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually } from "../../support/eventually.ts";
import { createPool, podsOf, storedKey, visit, WEB_POOL } from "../../support/sandbox.ts";

const isLeader = async (davit) => (await davit.metric("leader_election_master_status")) === 1;
const readiness = async (davit) => (await davit.admin("/readyz")).text();

async function reconcilesAPool() {
  const namespace = await newNamespace("process");
  const { metadata } = await createPool(namespace, "empty", { warm: 0, ...WEB_POOL });
  await untilHealth(SandboxPools, metadata);
}

function kubeconfigWith(user) {
  const { cluster } = findLogin({ kubeconfig: kubeconfigOf() });
  const file = join(mkdtempSync(join(STATE, "login-")), "config");
  const contexts = [{ name: "c", context: { cluster: "k", user: "u" } }];
  writeFileSync(
    file,
    JSON.stringify({
      "current-context": "c",
      contexts,
      clusters: [{ name: "k", cluster }],
      users: [{ name: "u", user }],
    }),
  );
  return file;
}

test("with no CRDs and no API server it says so, and recovers unaided", async () => {
  using proxy = await startApiProxy();
  proxy.fault = () => "drop";
  await using davit = await startDavit({ args: ["--kubeconfig", proxy.kubeconfig], ready: false });
  await eventually(async () => (await readiness(davit)).includes("cannot reach the API server"));
  expect((await davit.admin("/healthz")).status).toBe(200);
  proxy.fault = () => undefined;
  await eventually(async () => (await readiness(davit)).includes("davit crds | kubectl apply"));
  expect(davit.log()).toContain("sandboxpools.davit.dev");
  await installCrds();
  await davit.untilReady();
  await reconcilesAPool();
  expect(
    await davit.metric("controller_runtime_reconcile_total", {
      controller: "sandboxpool",
      result: "success",
    }),
  ).toBeGreaterThan(0);
  expect(await davit.stop()).toBe(0);
});

test("a controller that may not list what it needs is named, and starts once it may", async () => {
  await installCrds();
  using proxy = await startApiProxy();
  proxy.fault = ({ url }) => (url.includes("/networkpolicies") ? "drop" : undefined);
  await createPool(await newNamespace("blocked"), "empty", { warm: 0, ...WEB_POOL });
  await using davit = await startDavit({ args: ["--kubeconfig", proxy.kubeconfig], ready: false });
  await eventually(async () =>
    (await readiness(davit)).includes("the controller sandboxpool cannot start"),
  );
  expect(await davit.metric("davit_controller_blocked", { controller: "sandboxpool" })).toBe(1);
  proxy.fault = () => undefined;
  await davit.untilReady();
  await reconcilesAPool();
});

test("a month between scans is a month, and only the sandbox part caches sandbox Pods", async () => {
  await installCrds();
  const namespace = await newNamespace("caches");
  const custom = (kind, spec) => ({
    apiVersion: "davit.dev/v1alpha1",
    kind,
    metadata: { name: "a" },
    spec,
  });
  await apply(
    namespace,
    custom("Stack", { workloads: {} }),
    custom("ValkeyFailover", { image: "a", replicas: 0 }),
  );
  await createPool(namespace, "one", { warm: 1, ...WEB_POOL });
  using proxy = await startApiProxy();
  await using davit = await startDavit({
    args: ["--kubeconfig", proxy.kubeconfig],
    config: { mirror: { scanInterval: "720h" } },
  });
  for (const controller of ["stack", "valkeyfailover"])
    await eventually(() => davit.metric("controller_runtime_reconcile_total", { controller }));
  await eventually(() => podsOf(namespace, "one"));
  const watches = proxy.requests.filter(({ isWatch, url }) => isWatch && url.includes("/pods?"));
  const selectors = new Set(
    watches.map(({ url }) => new URL(url, "http://a").searchParams.get("labelSelector")),
  );
  const showing = await Promise.all([...selectors].map((it) => podsOf(namespace, "one", it)));
  expect([showing.length, showing.flat().length]).toEqual([3, 1]);
  expect(await davit.metric("davit_mirror_scans_total")).toBe(1);
  await kubectl(["delete", "-n", namespace, "vkf,stacks,sbp", "--all"]);
});

test("it runs as a user with no name and no home, as under systemd", async () => {
  await installCrds();
  const command = ["env", "-u", "HOME", "-u", "KUBECONFIG", "unshare", "--map-user=4321", DAVIT];
  await using davit = await startDavit({ command, args: ["--kubeconfig", kubeconfigOf()] });
  expect(await davit.stop()).toBe(0);
});

test("it runs in an empty, read-only root that has only glibc", async () => {
  await installCrds();
  const root = mkdtempSync(join(STATE, "root-"));
  const login = findLogin({ kubeconfig: kubeconfigOf() });
  const libraries = (await output(["ldd", DAVIT])).match(/\/\S+(?= \(0x)/g);
  expect(
    libraries.filter((path) => !/\/(ld-linux[^/]*|lib(c|m|dl|pthread|rt)\.so\.\d)$/.test(path)),
  ).toEqual([]);
  for (const file of [
    ...libraries,
    kubeconfigOf(),
    login.user["client-certificate"],
    login.user["client-key"],
  ]) {
    cpSync(file, join(root, file), { dereference: true });
  }
  cpSync(DAVIT, join(root, "davit"));
  for (const folder of ["proc", "dev"]) mkdirSync(join(root, folder));
  // The config file is the third argument after the script's own name.
  const enter = `mkdir -p "$0$(dirname "$3")" && cp "$3" "$0$3" && mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" &&
    mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" /davit "$@"`;
  await using davit = await startDavit({
    command: ["unshare", "--mount", "sh", "-c", enter, root],
  });
  await reconcilesAPool();
  const key = await storedKey();
  expect((await visit(davit.listen.gateway, "absent", { "agentbox-api-key": key })).status).toBe(
    404,
  );
  const client = remoteRouters({ addresses: [davit.listen.controlPlane], key: () => key });
  expect((await client.lastActive()).size).toBe(0);
  client.close();
  expect(await davit.stop()).toBe(0);
});

test("one replica leads, and hands the Lease on when it stops", async () => {
  await installCrds();
  const config = { leaderElection: true, namespace: `lease-${Date.now()}` };
  await using first = await startDavit({ config });
  await eventually(() => isLeader(first));
  await using second = await startDavit({ config });
  const holder = async () =>
    (await kube.get(Leases, { namespace: config.namespace, name: "davit" })).spec.holderIdentity;
  const before = await holder();
  expect(await isLeader(second)).toBe(false);
  expect(await first.stop()).toBe(0);
  expect(await holder()).not.toBe(before);
  await eventually(() => isLeader(second));
  await reconcilesAPool();
});

test("a port that is taken is named", async () => {
  await installCrds();
  await using first = await startDavit();
  for (const name of ["admin", "api", "gateway", "extProc"]) {
    await using second = await startDavit({
      config: { listen: { [name]: first.listen[name] } },
      ready: false,
    });
    expect([await second.exited, second.log()]).toEqual([
      1,
      expect.stringContaining(first.listen[name]),
    ]);
  }
  expect((await cli(["run", "--kubeconfig", "/absent"])).stderr).toBe(
    "davit: the kubeconfig /absent does not exist\n",
  );
});

test("a rotated token is picked up, from a file and from a plugin", async () => {
  const namespace = await newNamespace("tokens");
  await kubectl([
    "create",
    "clusterrolebinding",
    namespace,
    "--clusterrole=cluster-admin",
    `--serviceaccount=${namespace}:default`,
  ]);
  const token = (await kubectl(["create", "token", "default", "-n", namespace])).trim();
  const print = `printf '{"apiVersion":"client.authentication.k8s.io/v1","status":{"token":"%s"}}' "$(cat "$0")"`;
  const tokenFile = join(STATE, `${namespace}.token`);
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: "sh",
    args: ["-c", `test -n "$KUBERNETES_EXEC_INFO" && ${print}`, tokenFile],
  };
  for (const user of [{ tokenFile }, { exec }]) {
    writeFileSync(tokenFile, "expired");
    const kubeconfig = kubeconfigWith(user);
    const client = new KubeClient(new Transport(findLogin({ kubeconfig })));
    await expect(client.get(Namespaces, { name: namespace })).rejects.toThrow("Unauthorized");
    writeFileSync(tokenFile, token);
    expect(await client.get(Namespaces, { name: namespace })).toBeDefined();
    expect((await cli(["sandbox", "key", "list", "--kubeconfig", kubeconfig])).code).toBe(0);
  }
});
