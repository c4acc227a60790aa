// Whether davit, from where it runs, can connect to the Pods that it manages.
import { connect } from "node:net";
import { AGENT_PORT } from "../agent/contract.ts";
import { type Container, type Pod, Pods } from "../kube/builtin.ts";
import { exec } from "../kube/exec.ts";
import { keyOf } from "../kube/resource.ts";
import { type Address, formatAddress } from "../lib/address.ts";
import { MANAGED, ownerLabel } from "../runtime/ownership/marks.ts";
import type { Finding } from "../runtime/part.ts";
import { mainContainer } from "../sandbox/store/pods.ts";
import { CONTAINER as VALKEY_CONTAINER } from "../valkey/instance/layout.ts";
import type { Checkup } from "./checkup.ts";

const CONNECT_MS = 3000;
const RUNNING = "status.phase=Running";
/** The kinds whose Pods davit itself connects to. */
const KINDS = ["SandboxPool", "ValkeyCluster", "ValkeyFailover"];

type Outcome = "connected" | "refused" | "unanswered";

export function tryConnecting({ host, port }: Address): Promise<Outcome> {
  const socket = connect({ host, port, timeout: CONNECT_MS });
  return new Promise<Outcome>((resolve) => {
    socket.on("connect", () => resolve("connected")).on("timeout", () => resolve("unanswered"));
    socket.on("error", ({ code }: NodeJS.ErrnoException) =>
      resolve(code === "ECONNREFUSED" ? "refused" : "unanswered"),
    );
  }).finally(() => socket.destroy());
}

/** A refusal counts: it came from the Pod. */
export async function canReach(address: Address): Promise<boolean> {
  return (await tryConnecting(address)) !== "unanswered";
}

async function firstPod(
  { kube }: Checkup,
  labelSelector: string,
  namespace?: string,
): Promise<Pod | undefined> {
  for await (const { items } of kube.pages(Pods, {
    namespace,
    labelSelector,
    fieldSelector: RUNNING,
    pageSize: 20,
  })) {
    const pod = items.find(({ metadata, status }) => status?.podIP && !metadata.deletionTimestamp);
    if (pod) return pod;
  }
  return undefined;
}

/** Undefined unless davit is installed in the cluster. */
export function findDavitPod(checkup: Checkup): Promise<Pod | undefined> {
  return firstPod(checkup, "davit.dev/component=davit", checkup.config.namespace);
}

export async function checkPodNetwork(checkup: Checkup): Promise<Finding[]> {
  const targets = (
    await Promise.all(KINDS.map((kind) => firstPod(checkup, `${MANAGED},${ownerLabel(kind)}`)))
  ).filter((pod) => pod !== undefined);
  if (targets.length === 0) {
    return [
      {
        subject: "Pod network",
        verdict: "warning",
        message: "Not checked: no sandbox or Valkey Pod runs yet. Create one, then ask again.",
      },
    ];
  }
  const davitPod = await findDavitPod(checkup);
  return Promise.all(targets.map((target) => probe(checkup, davitPod, target)));
}

function ownContainer(pod: Pod): Container | undefined {
  return pod.spec.containers.find(({ name }) => name === VALKEY_CONTAINER) ?? mainContainer(pod);
}

async function probe({ kube }: Checkup, davitPod: Pod | undefined, target: Pod): Promise<Finding> {
  const address = {
    host: target.status?.podIP ?? "",
    port: ownContainer(target)?.ports?.[0]?.containerPort ?? AGENT_PORT,
  };
  const command = ["davit", "doctor", "--reach", formatAddress(address)];
  const isReached = davitPod
    ? (await (
        await exec(kube, davitPod.metadata, {
          command,
          container: "davit",
          onOutput: () => undefined,
        })
      ).exited) === 0
    : await canReach(address);
  const from = davitPod ? `The Pod ${davitPod.metadata.name}` : "This machine";
  const to = `the Pod ${keyOf(target.metadata)} at ${formatAddress(address)}`;
  if (isReached)
    return { subject: "Pod network", verdict: "ok", message: `${from} reaches ${to}.` };
  const cure =
    "Run davit in the cluster or on a node, and let NetworkPolicies admit it (for sandboxes: sandbox.networkPolicy.from).";
  return {
    subject: "Pod network",
    verdict: "failed",
    message: `${from} cannot reach ${to}. ${cure}`,
  };
}
