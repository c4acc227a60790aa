// Proves the main job: it claims a sandbox, and looks at the network from inside it.

import { getServers } from "node:dns";
import { z } from "zod";
import { injectedAgentCommand } from "../agent/contract.ts";
import { Services } from "../kube/builtin.ts";
import { keyOf } from "../kube/resource.ts";
import { hasStatus } from "../kube/transport.ts";
import { type Address, formatAddress } from "../lib/address.ts";
import { systemClock } from "../lib/clock.ts";
import { messageOf, UserError } from "../lib/errors.ts";
import type { Finding } from "../runtime/part.ts";
import { type SandboxPool, SandboxPools } from "../sandbox/kinds.ts";
import { readJson } from "../sandbox/store/pods.ts";
import type { Checkup } from "./checkup.ts";
import { PORTS } from "./inputs.ts";
import { findDavitPod, tryConnecting } from "./pod-network.ts";

const NAME = "kubernetes.default.svc";
const LOOKUP_MS = 8000;
/** Ends the sandbox if the doctor is interrupted. */
const IDLE_TIMEOUT = "2m";

const insideView = z.object({
  resolves: z.boolean(),
  nameservers: z.array(z.string()),
  connects: z.boolean(),
});

/** davit's REST API, as its administrator. */
export interface RestApi {
  json<T>(method: string, path: string, body?: object): Promise<T>;
}

/** Runs in the sandbox. */
export async function lookFromInside(forbidden: Address): Promise<z.infer<typeof insideView>> {
  // The sandbox's image may have none of the files that the system's resolver loads.
  const lookup = Bun.dns.lookup(NAME, { backend: "c-ares" }).then(
    (found) => found.length > 0,
    () => false,
  );
  const [resolves, outcome] = await Promise.all([
    systemClock.within(LOOKUP_MS, lookup, () => false),
    tryConnecting(forbidden),
  ]);
  return { resolves, nameservers: getServers(), connects: outcome === "connected" };
}

export async function checkSandbox(
  checkup: Checkup,
  openApi: () => Promise<RestApi>,
  poolKey: string | undefined,
): Promise<Finding[]> {
  const subject = "Sandbox";
  // That the CRDs are missing is another check's finding.
  const pools = await checkup.kube
    .list(SandboxPools)
    .catch((error: unknown) => (hasStatus(error, 404) ? [] : Promise.reject(error)));
  const pool = choosePool(pools, poolKey);
  if (!pool) {
    const message = "Not checked: no pool has an idle Pod. Create one, or name one with --pool.";
    return [{ subject, verdict: "warning", message }];
  }
  const { namespace, name: poolName } = pool.metadata;
  const from = `a sandbox of ${keyOf(pool.metadata)}`;
  const forbidden = await forbiddenAddress(checkup);
  try {
    const api = await openApi();
    const { sandboxId } = await api.json<{ sandboxId: string }>("POST", "/sandboxes", {
      namespace,
      poolName,
      idleTimeout: IDLE_TIMEOUT,
      allowInternetAccess: false,
      metadata: { "davit.dev/claimed-by": "doctor" },
    });
    const path = `/sandboxes/${sandboxId}`;
    const davit = injectedAgentCommand().slice(0, -1);
    const command = [...davit, "doctor", "--from-sandbox", formatAddress(forbidden)];
    const { stdout } = await api
      .json<{ stdout: string }>("POST", `${path}/exec`, { command })
      .catch((error: unknown) => (hasAgent(pool) ? Promise.reject(error) : { stdout: "" }))
      .finally(() => api.json("DELETE", path));
    return [
      { subject, verdict: "ok", message: `Claimed and released ${from}.` },
      ...networkFindings(readJson(insideView, stdout), pool, forbidden),
    ];
  } catch (error) {
    return [{ subject, verdict: "failed", message: `Cannot use ${from}: ${messageOf(error)}` }];
  }
}

function hasAgent({ spec }: SandboxPool): boolean {
  return (spec.agent ?? "Inject") === "Inject";
}

/** Best is one that has davit's binary, and whose policies make no exceptions. */
function choosePool(pools: SandboxPool[], key: string | undefined): SandboxPool | undefined {
  if (key) {
    const named = pools.find(({ metadata }) => keyOf(metadata) === key);
    if (!named) throw new UserError(`there is no pool ${key}; --pool takes namespace/name`);
    return named;
  }
  const rank = (pool: SandboxPool) =>
    (hasAgent(pool) ? 0 : 2) + (pool.spec.network?.allowEgress?.length ? 1 : 0);
  return pools
    .filter(({ spec, status }) => status?.idleReplicas && !spec.paused && !spec.suspend)
    .sort((a, b) => rank(a) - rank(b))[0];
}

/** Something that surely listens, and that no sandbox should reach. */
async function forbiddenAddress(checkup: Checkup): Promise<Address> {
  const host = (await findDavitPod(checkup))?.status?.podIP;
  if (host) return { host, port: PORTS.admin };
  const service = await checkup.kube.get(Services, { namespace: "default", name: "kubernetes" });
  return { host: service?.spec?.clusterIP ?? NAME, port: 443 };
}

export function networkFindings(
  view: z.infer<typeof insideView> | undefined,
  { spec }: SandboxPool,
  forbidden: Address,
): Finding[] {
  if (!view) {
    const message =
      "Not checked: this release's agent did not run in that sandbox. Name a pool that has agent: Inject with --pool.";
    return [{ subject: "Sandbox network", verdict: "warning", message }];
  }
  const at = formatAddress(forbidden);
  const dns: Omit<Finding, "subject"> = view.resolves
    ? { verdict: "ok", message: `The sandbox resolves ${NAME}.` }
    : {
        verdict: "failed",
        message: `The sandbox cannot resolve ${NAME} at ${view.nameservers.join(", ")}. Name the cluster's DNS in sandbox.networkPolicy.dns.`,
      };
  const unless = spec.network?.allowEgress?.length
    ? ", unless its pool's allowEgress admits that"
    : "";
  const policies: Omit<Finding, "subject"> = view.connects
    ? {
        verdict: "warning",
        message: `Not enforced${unless}: the sandbox reaches ${at}. Use a network plugin that enforces them before you run untrusted code.`,
      }
    : { verdict: "ok", message: `Enforced: the sandbox cannot reach ${at}.` };
  return [
    { subject: "Sandbox DNS", ...dns },
    { subject: "NetworkPolicies", ...policies },
  ];
}
