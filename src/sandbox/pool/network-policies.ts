// What may reach a pool's sandboxes, and what they may reach.

import { getServers } from "node:dns";
import { isIP } from "node:net";
import type { NetworkPolicy } from "../../kube/builtin.ts";
import type { Draft } from "../../kube/resource.ts";
import { ownerReference, ownerSelector } from "../../runtime/ownership/marks.ts";
import type { SandboxPool } from "../kinds.ts";
import type { SandboxSettings } from "../settings.ts";
import { WITH_INTERNET } from "../store/pods.ts";

/** Private, shared, link-local and loopback ranges, where clusters and metadata services live. */
const PUBLIC_INTERNET = [
  {
    ipBlock: {
      cidr: "0.0.0.0/0",
      except: [
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "100.64.0.0/10",
        "169.254.0.0/16",
        "127.0.0.0/8",
      ],
    },
  },
  { ipBlock: { cidr: "::/0", except: ["fc00::/7", "fe80::/10", "::1/128"] } },
];

export function networkPoliciesOf(
  pool: SandboxPool,
  peers: SandboxSettings["networkPolicy"],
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
        egress: internet ? [{ to: PUBLIC_INTERNET }] : [],
      },
    },
  ];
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
