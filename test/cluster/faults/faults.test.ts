// Two replicas behind fault proxies, with all five parts busy. `churn.under` ends by checking that
// everything converges: no Pod claimed twice, no key lost and nothing orphaned.
import { afterAll, expect, test } from "bun:test";
import { startApiProxy } from "../../support/api-proxy.ts";
import { CHURN_CONFIG, prepareChurn } from "../../support/churn.ts";
import { clusterScript, installCrds } from "../../support/cluster.ts";
import { startDavit } from "../../support/davit.ts";
import { eventually } from "../../support/eventually.ts";
import { storedKey } from "../../support/sandbox.ts";

async function startReplica(listen = {}) {
  const proxy = await startApiProxy();
  return {
    proxy,
    ...(await startDavit({
      config: { ...CHURN_CONFIG, listen },
      args: ["--kubeconfig", proxy.kubeconfig],
    })),
  };
}

await installCrds();
let replicas = [await startReplica(), await startReplica()];
const churn = await prepareChurn(() => replicas, await storedKey());
const isLeader = async (replica) => (await replica.metric("leader_election_master_status")) === 1;
const others = (than) => replicas.filter((replica) => replica !== than);

function leader() {
  return eventually(async () => {
    const leading = await Promise.all(replicas.map(isLeader));
    return replicas.find((_, i) => leading[i]);
  });
}

async function survives(fault) {
  const { claims } = await churn.under(async () => {
    await churn.progress();
    await fault();
    await churn.progress();
  });
  expect(claims).toBeGreaterThan(1);
  for (const replica of replicas) expect(replica.log()).not.toContain("A fault was not handled");
}

afterAll(async () => {
  for (const replica of replicas) {
    await replica.stop("SIGKILL");
    replica.proxy[Symbol.dispose]();
  }
});

test("the leader is killed", () =>
  survives(async () => {
    const killed = await leader();
    replicas = others(killed);
    await killed.stop("SIGKILL");
    killed.proxy[Symbol.dispose]();
    await leader();
    // At the same addresses, as a restarted container is, so that the leader waits for no stranger.
    replicas.push(await startReplica(killed.listen));
  }));

test("a frozen leader wakes without its Lease, and reconciles nothing more", () =>
  survives(async () => {
    const frozen = await leader();
    replicas = others(frozen);
    frozen.signal("SIGSTOP");
    try {
      await leader();
      frozen.proxy.requests.length = 0;
    } finally {
      frozen.signal("SIGCONT");
    }
    await eventually(() => frozen.log().includes("Lost the Lease"));
    await churn.progress();
    // As a follower it may still finish a claim that it had taken: that patches Pods and their pool.
    const isOfAClaim = ({ method, url }) =>
      method === "PATCH" && /\/(pods\/web-\w+|sandboxpools\/web)\?/.test(url);
    expect(
      frozen.proxy.requests.filter((request) => request.method !== "GET" && !isOfAClaim(request)),
    ).toEqual([]);
    expect(await isLeader(frozen)).toBe(false);
    await frozen.untilReady();
    replicas.push(frozen);
  }));

test("the API server restarts, and a router thread dies", () =>
  survives(async () => {
    await clusterScript("restart-apiserver");
    for (const replica of replicas) {
      replica.signal("SIGUSR2");
      await eventually(async () => (await replica.metric("davit_router_restarts_total")) === 1);
      await replica.untilReady();
    }
  }));

test("connections are dropped, throttled and silenced, replies are lost and events are late", () =>
  survives(async () => {
    const faults = ["drop", undefined, undefined, "throttle", undefined, "lose-reply", undefined];
    let count = 0;
    for (const { proxy } of replicas) {
      proxy.cutWatches();
      proxy.watchDelayMs = 1000;
      proxy.fault = () => faults[count++ % faults.length];
    }
    await eventually(() => count > 200);
    await churn.progress();
    for (const { proxy } of replicas) {
      proxy.fault = () => undefined;
      proxy.watchDelayMs = 0;
    }
    (await leader()).proxy.silenceWatches();
  }));
