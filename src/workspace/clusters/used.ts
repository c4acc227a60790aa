// Which kubeconfig Secrets a workspace has used. The sweep logs in with these alone: Cluster API
// gives the same name to every cluster's admin credentials, which are none of davit's business.

import { ConfigMaps } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Ref } from "../../kube/resource.ts";
import { keyOf } from "../../kube/resource.ts";
import { hashOf } from "../../lib/digest.ts";

/** Each value is a Secret's `namespace/name`. An entry outlives its Secret, which may come back. */
const USED_CLUSTERS = "davit-used-clusters";

export class UsedClusters {
  readonly #ref: Ref;
  readonly #recorded = new Set<string>();

  constructor(davitNamespace: string) {
    this.#ref = { namespace: davitNamespace, name: USED_CLUSTERS };
  }

  async list(kube: KubeClient): Promise<string[]> {
    return Object.values((await kube.get(ConfigMaps, this.#ref))?.data ?? {});
  }

  /** Call it before the first write to that cluster, so that nothing there is lost sight of. */
  async record(kube: KubeClient, secret: Ref): Promise<void> {
    const key = keyOf(secret);
    if (this.#recorded.has(key)) return;
    if (!(await this.list(kube)).includes(key)) {
      // A manager for each entry, so that one apply leaves the others' entries alone.
      const entry = hashOf(key);
      const draft = { metadata: this.#ref, data: { [entry]: key } };
      await kube.apply(ConfigMaps, draft, { fieldManager: `davit-${entry}` });
    }
    this.#recorded.add(key);
  }
}
