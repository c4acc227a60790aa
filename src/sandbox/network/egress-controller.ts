// Keeps one NetworkPolicy for each set of rules that a pool's sandboxes have.
//
// A sandbox's rules and the label that its policy selects change in one write. Until the policy is
// there the sandbox reaches no public address, so no delay opens anything.

import { NetworkPolicies, type NetworkPolicy } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { keyOf, refOf } from "../../kube/resource.ts";
import { Controller } from "../../runtime/controller/controller.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import type { Leader } from "../../runtime/part.ts";
import type { Services } from "../services.ts";
import { hasEgress, poolKeys } from "../store/pods.ts";
import { readClaim } from "../store/record.ts";
import { egressPolicyOf } from "./policies.ts";

export function runEgressPolicies(
  leader: Leader,
  { catalog, store: { cache } }: Services,
  policies: Informer<NetworkPolicy>,
): void {
  const ownedBy = (key: string) =>
    policies.list().filter((it) => hasEgress(it) && poolKeys(it).includes(key));
  const controller = new Controller(
    leader,
    { name: "sandboxegress", needs: [cache.pods, catalog.pools, policies] },
    async (key, { kube }) => {
      const pool = catalog.pools.get(refOf(key));
      if (!pool) return;
      const rules = cache.podsOf(key).flatMap((pod) => readClaim(pod)?.sandbox.egress ?? []);
      const distinct = new Map(rules.map((it) => [JSON.stringify(it), it]));
      const wanted = [...distinct.values()].map((it) => egressPolicyOf(pool, it));
      for (const policy of wanted)
        await applyOwned(kube, NetworkPolicies, policy, { owner: pool, cache: policies });
      const names = new Set(wanted.map(({ metadata }) => metadata.name));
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
