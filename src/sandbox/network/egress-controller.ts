// Keeps one NetworkPolicy for each set of rules that a pool's sandboxes have.
//
// A sandbox's rules and the label that its policy selects change in one write. Until the policy is
// there the sandbox reaches no public address, so no delay opens anything.

import { NetworkPolicies, type NetworkPolicy, type Pod } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { keyOf, refOf } from "../../kube/resource.ts";
import { Controller } from "../../runtime/controller/controller.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import type { Leader } from "../../runtime/part.ts";
import type { Services } from "../services.ts";
import { alsoOwnedBy } from "../store/owners.ts";
import { hasEgress, poolKeys } from "../store/pods.ts";
import { readClaim } from "../store/record.ts";
import { egressPolicyOf } from "./policies.ts";

export function runEgressPolicies(
  leader: Leader,
  { catalog, store: { cache } }: Services,
  policies: Informer<NetworkPolicy>,
): void {
  const { namespaces } = cache.signing.keys;
  const rulesOf = (pod: Pod) => readClaim(pod)?.sandbox.egress;
  const ownedBy = (key: string) =>
    policies.list().filter((it) => hasEgress(it) && poolKeys(it).includes(key));
  const controller = new Controller(
    leader,
    { name: "sandboxegress", needs: [cache.pods, catalog.pools, policies, namespaces] },
    async (key, { kube }) => {
      const pool = catalog.pools.get(refOf(key));
      const alike = [...cache.censusOf(key).withEgress.values()];
      if (!pool && alike.length > 0) return;
      const names = new Set<string>();
      for (const pods of alike) {
        const rules = pods.values().map(rulesOf).find(Boolean);
        if (!pool || !rules) continue;
        const policy = alsoOwnedBy(egressPolicyOf(pool, rules), pool, namespaces);
        names.add(policy.metadata.name);
        await applyOwned(kube, NetworkPolicies, policy, { owner: pool, cache: policies });
      }
      for (const policy of ownedBy(key))
        if (!names.has(policy.metadata.name)) await kube.delete(NetworkPolicies, policy);
    },
  );
  controller.follow(cache.pods, (pod) => (hasEgress(pod) ? poolKeys(pod) : []));
  controller.follow(policies, (policy) => (hasEgress(policy) ? poolKeys(policy) : []));
  controller.follow(catalog.pools, ({ metadata }) =>
    [keyOf(metadata)].filter((key) => ownedBy(key).length > 0),
  );
}
