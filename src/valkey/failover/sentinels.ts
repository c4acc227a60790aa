// Finds a failover set's Sentinels: its own, shared ones or external ones.

import { type Address, parseAddress } from "../../lib/address.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { reconciling } from "../../runtime/controller/conditions.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { pruneOwned } from "../../runtime/ownership/apply.ts";
import { OPERATOR } from "../config/credentials.ts";
import { REQUESTS } from "../fields.ts";
import { Instance } from "../instance/instance.ts";
import { headlessName, SENTINEL_PORT, shardOf } from "../instance/layout.ts";
import type { ServerAddress } from "../protocol/connection.ts";
import { OWN_SENTINEL_SUFFIX, ValkeySentinels } from "../sentinel/kind.ts";
import { podIp } from "../servers/observe.ts";
import { clientTls, sourceSecretOf, storedTls, type TlsMaterial } from "../tls/material.ts";
import type { ExternalSentinels, ValkeyFailover } from "./kind.ts";

export interface SentinelGroup {
  /** The name under which they monitor the instance. */
  readonly monitorName: string;
  /** How davit reaches those that have an address now. */
  readonly targets: readonly ServerAddress[];
  /** How Pods and clients reach each of them. */
  readonly addresses: readonly Address[];
  readonly clientLogin: {
    readonly username?: string | undefined;
    readonly password?: string | undefined;
  };
}

export function sentinelNameOf({ spec, metadata }: ValkeyFailover): string | undefined {
  return spec.sentinel ? `${metadata.name}${OWN_SENTINEL_SUFFIX}` : spec.sentinelRef?.name;
}

/** Says so if this has changed them: what the pass has seen of them is then out of date. */
export async function applyOwnSentinels(
  instance: Instance<ValkeyFailover>,
): Promise<Health | undefined> {
  const { caches, object, spec, pass, image } = instance;
  const name = `${instance.name}${OWN_SENTINEL_SUFFIX}`;
  const before = caches.sentinels.get(instance.ref(name));
  if (!spec.sentinel) {
    await pruneOwned(pass.kube, ValkeySentinels, before ? [before] : [], {
      owner: object,
      keep: new Set(),
    });
    return undefined;
  }
  const restartedAt = instance.request(REQUESTS.restartedAt);
  const { metadata } = await instance.apply(caches.sentinels, {
    metadata: instance.meta(
      name,
      restartedAt ? { annotations: { [REQUESTS.restartedAt]: restartedAt } } : {},
    ),
    spec: {
      image,
      imagePullPolicy: spec.imagePullPolicy,
      imagePullSecrets: spec.imagePullSecrets,
      nodeSelector: spec.nodeSelector,
      tolerations: spec.tolerations,
      priorityClassName: spec.priorityClassName,
      serviceAccountName: spec.serviceAccountName,
      securityContext: spec.securityContext,
      auth: { enabled: spec.auth?.enabled ?? true },
      tls: spec.tls && { secretName: sourceSecretOf(object) },
      access: spec.access,
      suspend: spec.suspend,
      paused: false,
      ...spec.sentinel,
    },
  });
  const isSame = metadata.generation === before?.metadata.generation;
  return isSame ? undefined : reconciling("WaitingForSentinels", "The Sentinels are changing.");
}

export async function managedSentinels(
  instance: Instance<ValkeyFailover>,
  name: string,
): Promise<SentinelGroup> {
  const { caches, pass, spec } = instance;
  const object = caches.sentinels.get(instance.ref(name));
  if (!object)
    throw new Stall("SentinelNotFound", `There is no ValkeySentinel ${name} in this namespace.`);
  if (!object.spec.tls !== !spec.tls)
    throw new Stall(
      "SentinelMismatch",
      `Either both this and the ValkeySentinel ${name} have tls, or neither.`,
    );
  const sentinel = new Instance(instance.context, object, pass);
  const files = await sentinel.readSecret("files");
  const [password, material] = [files["operator-password"], storedTls(files)];
  const tls = material && clientTls(material);
  const domain = sentinel.host(headlessName(object, 0));
  const hosts = caches.pods
    .of(object)
    .filter((pod) => password && shardOf(pod) !== undefined && !pod.metadata.deletionTimestamp)
    .flatMap((pod) => podIp(pod, object.spec.access?.ipFamily) ?? []);
  return {
    monitorName: instance.name,
    targets: hosts
      .sort()
      .map((host) => ({ host, port: SENTINEL_PORT, username: OPERATOR, password, tls })),
    addresses: Array.from({ length: object.spec.replicas }, (_, i) => ({
      host: `${name}-${i}.${domain}`,
      port: SENTINEL_PORT,
    })),
    clientLogin: { password: (await sentinel.readSecret("connection")).password || undefined },
  };
}

export async function externalSentinels(
  instance: Instance<ValkeyFailover>,
  { addresses, username, passwordSecret }: ExternalSentinels,
  material: TlsMaterial | undefined,
): Promise<SentinelGroup> {
  const { object } = instance;
  const password = passwordSecret && (await instance.password(passwordSecret));
  // These are dialled by the names that the user gave, so the names are checked too.
  const tls = material && { cert: material.cert, key: material.key, ca: material.ca };
  const parsed = addresses.map(parseAddress);
  return {
    // They may serve other namespaces as well.
    monitorName: `${object.metadata.namespace}.${instance.name}`,
    targets: parsed.map((address) => ({ ...address, username, password, tls })),
    addresses: parsed,
    clientLogin: { username, password },
  };
}
