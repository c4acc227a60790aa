// What may reach a pool's sandboxes, and what they may reach.

import { getServers } from "node:dns";
import { isIP } from "node:net";
import type { NetworkPolicy } from "../../kube/builtin.ts";
import type { Draft } from "../../kube/resource.ts";
import { ownerReference, ownerSelector } from "../../runtime/ownership/marks.ts";
import type { SandboxPool } from "../kinds.ts";
import type { EgressRules } from "../model/sandbox.ts";
import type { SandboxSettings } from "../settings.ts";
import { WITH_INTERNET, withEgress } from "../store/pods.ts";
import { openBlocks, PUBLIC_BLOCKS } from "./ranges.ts";

export function networkPoliciesOf(
  pool: SandboxPool,
  peers: Pick<SandboxSettings["networkPolicy"], "from" | "dns">,
  davitNamespace: string,
): Draft<NetworkPolicy>[] {
  const { name, namespace } = pool.metadata;
  const { internet, allowEgress } = pool.spec.network;
  const metadata = (suffix: string) => ({
    name: `${name}-${suffix}`,
    namespace,
    ownerReferences: [ownerReference(pool)],
  });
  const from = peers.from ?? [podsIn(davitNamespace, { "app.kubernetes.io/part-of": "davit" })];
  const dns = peers.dns ? [dnsRule(peers.dns)] : usualDns(clusterNameservers());
  return [
    {
      metadata: metadata("sandbox"),
      spec: {
        podSelector: { matchLabels: ownerSelector(pool) },
        policyTypes: ["Ingress", "Egress"],
        ingress: [{ from }],
        egress: [...dns, ...allowEgress],
      },
    },
    {
      metadata: metadata("internet"),
      spec: {
        podSelector: { matchLabels: { ...ownerSelector(pool), ...WITH_INTERNET } },
        policyTypes: ["Egress"],
        egress: internet ? [{ to: PUBLIC_BLOCKS.map((ipBlock) => ({ ipBlock })) }] : [],
      },
    },
  ];
}

/** Policies only ever add, so a sandbox with rules of its own gets this one in place of the internet's. */
export function egressPolicyOf(pool: SandboxPool, rules: EgressRules) {
  const { name, namespace } = pool.metadata;
  const labels = withEgress(rules);
  const blocks = pool.spec.network.internet ? openBlocks(rules) : [];
  return {
    metadata: {
      name: `${name}-egress-${Object.values(labels)}`,
      namespace,
      labels,
      ownerReferences: [ownerReference(pool)],
    },
    spec: {
      podSelector: { matchLabels: { ...ownerSelector(pool), ...labels } },
      policyTypes: ["Egress"],
      // One to a rule: some CNIs apply a block's exceptions to all the blocks of its rule.
      egress: blocks.map((ipBlock) => ({ to: [{ ipBlock }] })),
    },
  } satisfies Draft<NetworkPolicy>;
}

function dnsRule<Peer>(to: Peer[], port = 53) {
  return { to, ports: ["UDP", "TCP"].map((protocol) => ({ protocol, port })) };
}

/** A nameserver that is no Pod, such as a cache on each node, can be named only by its address. */
function usualDns(nameservers: readonly string[]) {
  const blocks = nameservers.map((ip) => ({
    ipBlock: { cidr: `${ip}/${isIP(ip) === 4 ? 32 : 128}` },
  }));
  const pods = ["kube-dns", "node-local-dns"].map((app) =>
    podsIn("kube-system", { "k8s-app": app }),
  );
  const openShift = podsIn("openshift-dns", {
    "dns.operator.openshift.io/daemonset-dns": "default",
  });
  return [dnsRule([...pods, ...blocks]), dnsRule([openShift], 5353)];
}

/** In a Pod, davit has the nameservers that the kubelet gives to sandboxes too. */
function clusterNameservers(): string[] {
  return process.env.KUBERNETES_SERVICE_HOST ? getServers().filter(isIP).sort() : [];
}

function podsIn(namespace: string, matchLabels: Record<string, string>) {
  return {
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    podSelector: { matchLabels },
  };
}
