// The Secret that holds a compose project's private values.
//
// Each set of values gets a Secret of its own, so that one write of the Stack changes its spec and
// its values together. Otherwise a job could run with the new values and the old image.
import { type Secret, Secrets, secretData } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Draft } from "../../kube/resource.ts";
import { randomHex } from "../../lib/digest.ts";
import {
  isOwnedBy,
  type Owner,
  ownerMarks,
  ownerReference,
} from "../../runtime/ownership/marks.ts";
import { scalarsOf, secretNamesOf } from "../../workloads/spec/references.ts";
import type { Stack } from "../kind.ts";
import type { HiddenValues } from "./convert.ts";

const VALUES_LABEL = "davit.dev/compose-values";

export function secretOf(
  { name, values }: HiddenValues,
  namespace: string | undefined,
): Draft<Secret> {
  return { metadata: { name, namespace }, data: secretData(Object.fromEntries(values)) };
}

async function secretsOf(kube: KubeClient, stack: Owner): Promise<Secret[]> {
  const { namespace } = stack.metadata;
  const all = await kube.list(Secrets, { namespace, labelSelector: VALUES_LABEL });
  return all.filter((secret) => isOwnedBy(secret, stack));
}

/** Points the spec at the Secret that has these values already, or else at `missing`. */
export async function pinValues(
  kube: KubeClient,
  spec: Stack["spec"],
  hidden: HiddenValues,
  live: Stack | undefined,
): Promise<{ spec: Stack["spec"]; missing?: HiddenValues }> {
  if (hidden.values.size === 0) return { spec };
  const { data } = secretOf(hidden, undefined);
  const same = (live ? await secretsOf(kube, live) : []).find(
    (it) =>
      it.metadata.ownerReferences?.[0]?.uid === live?.metadata.uid && Bun.deepEquals(it.data, data),
  );
  // Random, since a digest of the values would let a reader of the Stack test guesses.
  const name = same?.metadata.name ?? `${hidden.name}-${randomHex(4)}`;
  const pinned = structuredClone(spec);
  for (const { scalar } of Object.values(pinned.workloads).flatMap(scalarsOf))
    if (scalar.kind === "secret" && scalar.reference.ref === hidden.name)
      scalar.reference.ref = name;
  return { spec: pinned, missing: same ? undefined : { ...hidden, name } };
}

export async function createValues(
  kube: KubeClient,
  hidden: HiddenValues,
  stack: Stack,
): Promise<void> {
  const { metadata, data } = secretOf(hidden, stack.metadata.namespace);
  const { labels, annotations } = ownerMarks(stack);
  await kube.create(Secrets, {
    metadata: {
      ...metadata,
      labels: { ...labels, [VALUES_LABEL]: "true" },
      annotations,
      ownerReferences: [ownerReference(stack)],
    },
    immutable: true,
    data,
  });
}

/** Deletes those that `before` read and `after` does not. Another `up` may be about to use the rest. */
export async function pruneValues(kube: KubeClient, before: Stack, after: Stack): Promise<void> {
  const wasRead = secretNamesOf(before.spec.workloads);
  const isRead = secretNamesOf(after.spec.workloads);
  for (const secret of await secretsOf(kube, after)) {
    const { name } = secret.metadata;
    if (wasRead.includes(name) && !isRead.includes(name)) await kube.delete(Secrets, secret);
  }
}
