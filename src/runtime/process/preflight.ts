// What a cluster must have before davit is of use.

import { Namespaces } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { discover } from "../../kube/discovery.ts";
import { fullNameOf, type Resource } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { backoffMs } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Context } from "../part.ts";

export const INSTALL_CRDS = "davit crds | kubectl apply --server-side -f -";

export async function missingKinds(
  kube: KubeClient,
  kinds: readonly Resource[],
): Promise<string[]> {
  const served = new Set((await discover(kube)).resources.map(fullNameOf));
  return kinds.map(fullNameOf).filter((name) => !served.has(name));
}

/** Checks until all is well, and tells `report` what is not, then undefined. */
export async function awaitCluster(
  { kube, config, signal, clock }: Context,
  needs: { kinds: readonly Resource[]; ownNamespace: boolean },
  report: (problem: string | undefined) => void,
): Promise<void> {
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      if (needs.ownNamespace) await ensureNamespace(kube, config.namespace);
      const missing = await missingKinds(kube, needs.kinds);
      if (missing.length === 0) return report(undefined);
      report(`CRDs are not installed (${missing.join(", ")}); run: ${INSTALL_CRDS}`);
    } catch (error) {
      if (!signal.aborted) report(messageOf(error));
    }
    await clock.sleep(backoffMs(failures, 250, 3000), signal);
  }
}

async function ensureNamespace(kube: KubeClient, name: string): Promise<void> {
  try {
    if (!(await kube.get(Namespaces, { name })))
      await kube.create(Namespaces, { metadata: { name } });
  } catch (error) {
    // An install makes the namespace itself, and gives davit no right to.
    if (!hasStatus(error, 403, 409)) throw error;
  }
}
