// Where an instance's certificate comes from. The Pods mount a copy that davit has checked.

import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { isMirror } from "../../kube/copies.ts";
import { defineResource, type NamespacedObject } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { attempt, Stall } from "../../runtime/controller/outcomes.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import type { PodFields } from "../fields.ts";
import { decode, type Instance, type SecretValues } from "../instance/instance.ts";
import { headlessName, shardOf } from "../instance/layout.ts";
import { OWN_SENTINEL_SUFFIX } from "../sentinel/kind.ts";
import { stableAddresses } from "../workloads/services.ts";
import type { KeyPair } from "./authority.ts";
import { certificatesIn, covers, isDue, isSignedBy, tlsProblem } from "./checks.ts";

const Certificates = defineResource<NamespacedObject & { spec: object }>(
  "cert-manager.io/v1",
  "Certificate",
  "certificates",
);

export interface TlsMaterial extends KeyPair {
  readonly ca: string;
  /** The CA before this one with a pair that it signed, until every server has moved on. */
  readonly former: (KeyPair & { readonly ca: string }) | undefined;
  readonly fingerprint: string;
}

/** The fields of a cluster or failover set that add to its host names. */
interface Shape {
  readonly shards?: number;
  readonly sentinel?: unknown;
  readonly sentinelRef?: { readonly name: string };
}

export function sourceSecretOf({
  spec,
  metadata,
}: NamespacedObject & { spec: PodFields }): string | undefined {
  return spec.tls && (spec.tls.secretName ?? `${metadata.name}-tls`);
}

/** Pods are dialled by IP, which no certificate names. As between the servers, the chain is checked. */
export function clientTls(material: TlsMaterial): ConnectionOptions {
  // A server that has not reloaded yet knows only the former CA, and one that has knows both.
  const { cert, key } = material.former ?? material;
  return { cert, key, ca: trustOf(material), checkServerIdentity: () => undefined };
}

function trustOf({ ca, former }: TlsMaterial): string {
  return ca + (former?.ca ?? "");
}

export function tlsFiles(material: TlsMaterial): SecretValues {
  const { cert, key } = material;
  return {
    "tls.crt": cert,
    "tls.key": key,
    "ca.crt": trustOf(material),
    "tls.json": JSON.stringify(material),
  };
}

export function storedTls(files: SecretValues): TlsMaterial | undefined {
  return files["tls.json"] ? (JSON.parse(files["tls.json"]) as TlsMaterial) : undefined;
}

/** If the source is missing or bad, the servers keep what they have. */
export async function resolveTls(
  instance: Instance,
  files: SecretValues,
): Promise<{ tls?: TlsMaterial; problem?: Health | undefined }> {
  if (!instance.spec.tls) return {};
  const stored = storedTls(files);
  const before = stored && { cert: stored.cert, key: stored.key, ca: stored.ca };
  const read = () => readSource(instance, before);
  const { value, problem } = before ? await attempt(read) : { value: await read() };
  const current = value ?? (before as KeyPair & { ca: string });
  const isNewCa = stored && before && before.ca !== current.ca;
  const tls = {
    ...current,
    former: isNewCa ? { ...(stored.former ?? before), ca: trustOf(stored) } : stored?.former,
    fingerprint: certificatesIn(current.cert)[0]?.fingerprint256 ?? "",
  };
  return { tls, problem };
}

async function readSource(instance: Instance, stored: (KeyPair & { ca: string }) | undefined) {
  const { spec, object } = instance;
  if (spec.tls?.issuerRef) await requestCertificate(instance);
  else if (!spec.tls?.secretName) await issueOwn(instance);
  const ref = instance.ref(sourceSecretOf(object) ?? "");
  const read = async (key: string) => `${(await instance.requiredValue(ref.name, key)).trim()}\n`;
  const found = {
    cert: await read("tls.crt"),
    key: await read("tls.key"),
    ca: await read("ca.crt"),
  };
  const problem = Bun.deepEquals(found, stored) ? undefined : tlsProblem(found);
  if (problem) throw new Stall("InvalidCertificate", `In the Secret ${ref.name}, ${problem}.`);
  return found;
}

function hostsOf(instance: Instance): string[] {
  const { object, name, mode, caches, spec } = instance;
  const { shards = 1, sentinel } = spec as Shape;
  const own = `${name}${OWN_SENTINEL_SUFFIX}`;
  const services =
    mode === "failover" ? [`${name}-rw`, `${name}-ro`, ...(sentinel ? [own] : [])] : [name];
  const headless = Array.from({ length: shards }, (_, shard) => headlessName(object, shard));
  const { namespace } = object.metadata;
  const full = (service: string) => instance.host(service);
  const outside = caches.services
    .of(object)
    .filter((service) => shardOf(service) === undefined)
    .flatMap(({ status }) => status?.loadBalancer?.ingress ?? [])
    .flatMap(({ ip, hostname }) => ip ?? hostname ?? []);
  return [
    ...services.flatMap((it) => [full(it), `${it}.${namespace}.svc`, `${it}.${namespace}`, it]),
    ...[...headless, ...(sentinel ? [`${own}-headless`] : [])].map((it) => `*.${full(it)}`),
    ...stableAddresses(instance).map(([, ip]) => ip),
    ...new Set([...outside, ...(spec.access?.host ? [spec.access.host] : [])].sort()),
  ];
}

async function requestCertificate(instance: Instance): Promise<void> {
  const { name, object, spec, pass } = instance;
  const hosts = hostsOf(instance);
  const certificate = {
    secretName: `${name}-tls`,
    issuerRef: spec.tls?.issuerRef,
    dnsNames: hosts.filter((host) => !isIP(host)),
    ipAddresses: hosts.filter((host) => isIP(host)),
    usages: ["digital signature", "key encipherment", "server auth", "client auth"],
  };
  try {
    await applyOwned(
      pass.kube,
      Certificates,
      { metadata: instance.meta(name), spec: certificate },
      { owner: object },
    );
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    throw new Stall(
      "CertManagerMissing",
      "tls.issuerRef needs cert-manager, which is not installed.",
    );
  }
}

async function issueOwn(instance: Instance): Promise<void> {
  const authority = await authorityOf(instance);
  const hosts = hostsOf(instance);
  const { "tls.crt": cert = "", "tls.key": key = "" } = await instance.readSecret("tls");
  const [[leaf], [root]] = [certificatesIn(cert), certificatesIn(authority.cert)];
  const isGood = leaf && root && isSignedBy(leaf, root) && !isDue(leaf) && covers(leaf, hosts);
  const pair = isGood
    ? { cert, key }
    : await (await import("./authority.ts")).issueServer(authority, hosts);
  await instance.writeSecret("tls", {
    "tls.crt": pair.cert,
    "tls.key": pair.key,
    "ca.crt": authority.cert,
  });
}

/** Servers and their shared Sentinels must trust each other, so they share the Sentinels' CA. */
async function authorityOf(instance: Instance): Promise<KeyPair> {
  const { caches, pass } = instance;
  const shared = (instance.spec as Shape).sentinelRef?.name;
  if (shared) {
    const secret = await caches.secretValues.fetch(pass.kube, instance.ref(`${shared}-ca`));
    const { "tls.crt": cert, "tls.key": key } = decode(
      secret && !isMirror(secret) ? secret.data : {},
    );
    if (cert && key) return { cert, key };
    throw new Stall(
      "SentinelMismatch",
      `With tls: {}, the ValkeySentinel ${shared} must exist and have tls: {} too.`,
    );
  }
  const { "tls.crt": cert = "", "tls.key": key } = await instance.readSecret("ca");
  const [root] = certificatesIn(cert);
  if (root && key && !isDue(root)) return { cert, key };
  const renewed = await (await import("./authority.ts")).issueAuthority(instance.name, key);
  await instance.writeSecret("ca", { "tls.crt": renewed.cert, "tls.key": renewed.key });
  return renewed;
}
