// What each namespace would get from a manifest. It writes nothing.

import { Namespaces } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { discover } from "../../kube/discovery.ts";
import { apiVersionOf, keyOf } from "../../kube/resource.ts";
import type { Config } from "../../runtime/config/schema.ts";
import { BadInput } from "../errors.ts";
import { chooseKinds } from "../kinds/choice.ts";
import type { MirrorFinding } from "../model.ts";
import type { AnyObject, Fields } from "../objects.ts";
import { mapAt } from "../plan/content.ts";
import { copyFor, type Order } from "../plan/copy.ts";
import { decideMirror } from "../plan/decide.ts";
import { Policy } from "../plan/policy.ts";
import { placeOf, readSource, selectTargets } from "../plan/source.ts";
import { settingsIn } from "./survey.ts";

export interface TargetPreview {
  readonly namespace: string;
  /** Without the marks that every mirror gets. */
  readonly object?: Fields;
  readonly problem?: MirrorFinding;
}

export interface Preview {
  readonly kind: string;
  readonly source: string;
  /** Why nothing would be mirrored. */
  readonly problem?: MirrorFinding | undefined;
  readonly targets: readonly TargetPreview[];
  /** The namespaces that may pull it. */
  readonly pullableBy: readonly string[];
}

export async function previewOf(
  kube: KubeClient,
  config: Config,
  object: AnyObject,
): Promise<Preview> {
  const settings = settingsIn(config);
  const key = keyOf(object.metadata);
  const empty = { kind: object.kind, source: key, targets: [], pullableBy: [] };
  const resource = chooseKinds(settings, await discover(kube)).allowed.find(
    (it) => it.kind === object.kind && apiVersionOf(it) === object.apiVersion,
  );
  if (!resource) {
    const message = `${object.kind} (${object.apiVersion}) is not in mirror.kinds, or is not served`;
    return { ...empty, problem: { reason: "KindNotNamed", message } };
  }
  const policy = new Policy(resource, settings, config.namespace);
  const read = readSource(key, object, policy);
  if (read.state !== "active") {
    const message = `its dialect is not in mirror.dialects (${settings.dialects.join(", ")})`;
    return { ...empty, problem: read.problem ?? { reason: "NotASource", message } };
  }
  const { name } = object.metadata;
  const namespaces = await kube.list(Namespaces, { metadataOnly: true });
  const fieldSelector = `metadata.name=${name}`;
  const namesakes = await kube.list(resource, { metadataOnly: true, fieldSelector });
  const existingIn = new Map(namesakes.map((it) => [it.metadata.namespace, it]));
  const isMine = (namespace: string) => {
    const existing = existingIn.get(namespace);
    return existing !== undefined && policy.mirrorMarkOf(existing)?.source === key;
  };
  const source = { ...read, ...(await selectTargets(read, namespaces, policy, isMine)) };
  const targets = namespaces.flatMap((place): TargetPreview[] => {
    const namespace = place.metadata.name;
    if (!source.targets.has(namespace)) return [];
    const situation = {
      target: { namespace, name },
      namespace: place,
      existing: existingIn.get(namespace),
      owner: isMine(namespace) ? source : undefined,
      pushingSources: [source],
    };
    const { step, findings } = decideMirror(situation, policy);
    if (step?.kind === "write") return [shown(step.order, policy)];
    return findings.map(({ reason, message }) => ({ namespace, problem: { reason, message } }));
  });
  for (const [namespace, problem] of source.skipped) targets.push({ namespace, problem });
  const pullableBy = namespaces
    .map(placeOf)
    .filter(
      (place) => !policy.whyNotTo(place, key) && read.offers.some((it) => it.allowsPull(place)),
    )
    .map((place) => place.name);
  return { ...empty, targets, pullableBy };
}

function shown(order: Order, policy: Policy): TargetPreview {
  const { apiVersion, kind } = order.source;
  const { namespace } = order.target;
  try {
    const { labels, annotations, content } = copyFor(order, policy);
    const filled = (map: object) => (Object.keys(map).length > 0 ? map : undefined);
    const metadata = { ...order.target, labels: filled(labels), annotations: filled(annotations) };
    const keys = Object.keys(mapAt(content, ["data"]) ?? {});
    const hidden = {
      type: content.type,
      data: Object.fromEntries(keys.map((it) => [it, "(hidden)"])),
    };
    const fields = kind === "Secret" ? { ...hidden, immutable: content.immutable } : content;
    return { namespace, object: { apiVersion, kind, metadata, ...fields } };
  } catch (error) {
    if (!(error instanceof BadInput)) throw error;
    return { namespace, problem: { reason: "TransformFailed", message: error.message } };
  }
}
