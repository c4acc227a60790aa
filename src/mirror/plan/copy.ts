// What a mirror should hold.

import { MIRROR_ANNOTATION } from "../../kube/copies.ts";
import { type KubeObject, keyOf, type Ref } from "../../kube/resource.ts";
import { hashOf } from "../../lib/digest.ts";
import { MANAGED_BY_LABEL } from "../../runtime/ownership/marks.ts";
import { BadInput } from "../errors.ts";
import { isReservedKey, isTrackingKey, RECORD_ANNOTATION, recordOf, travels } from "../marks.ts";
import { splitList } from "../matching/patterns.ts";
import type { Dialect, Offer } from "../model.ts";
import type { AnyDraft, AnyObject, Fields, Marks, Texts } from "../objects.ts";
import { marksOf, pickKeys } from "../objects.ts";
import { applyRules } from "../transform/rules.ts";
import { contentOf, isSameFields, keepAssigned, mapAt, portableContent } from "./content.ts";
import type { Policy } from "./policy.ts";

const DATA_MAPS = ["data", "binaryData"];
/** All that a pull takes. The rest of the object is its user's. */
const PULLED = [...DATA_MAPS, "rules", "subjects", "imagePullSecrets"];

/** One source's order for one mirror. */
export interface Order {
  readonly source: AnyObject;
  readonly offer: Offer;
  readonly pull: boolean;
  readonly target: Ref & { readonly namespace: string };
}

/** What the source gives, whatever the mirror now holds. */
export interface Copy extends Marks {
  readonly content: Fields;
  readonly hash: string;
}

/** An offer is read from one version of a source. With no rules, all its targets get the same. */
const sharedCopies = new WeakMap<Offer, Copy>();

/** Throws BadInput if a transform rule fails for this target. The result must not be changed. */
export function copyFor(order: Order, policy: Policy): Copy {
  const { offer, pull } = order;
  if (pull || offer.rules?.length) return makeCopy(order, policy);
  return sharedCopies.getOrInsertComputed(offer, () => makeCopy(order, policy));
}

function makeCopy({ source, offer, pull, target }: Order, policy: Policy): Copy {
  const { labels, annotations } = marksOf(source);
  const metadata = {
    labels: offer.copiesLabels && !pull ? pickKeys(labels, travels) : {},
    annotations: offer.copiesAnnotations && !pull ? pickKeys(annotations, travels) : {},
  };
  const whole = { ...portableContent(source), metadata };
  if (offer.rules?.length) applyRules(offer.rules, whole, source, target.namespace);
  const refusal = policy.whyNotContent(whole);
  if (refusal) throw new BadInput(refusal);
  const marks = marksOf(whole);
  if (marks.labels[MANAGED_BY_LABEL] === "davit")
    throw new BadInput(`${MANAGED_BY_LABEL}=davit is reserved and cannot be set`);
  const fields = pull ? PULLED : offer.dialect.onlyFields;
  const content = pickKeys(contentOf(whole), (key) => fields?.includes(key) ?? true);
  return { ...marks, content, hash: hashOf([marks, content]) };
}

/** The object to write. It has no new stamps, so it equals a mirror that is up to date. */
export function draftFor(order: Order, copy: Copy, mirror: AnyObject | undefined): AnyDraft {
  const { source, offer, pull, target } = order;
  const { dialect } = offer;
  const own = mirror ? ownMarks(mirror, order) : { labels: {}, annotations: {} };
  const known = dialect.marksFor(source, pull);
  const record = {
    dialect: dialect.name,
    pull,
    hash: copy.hash,
    labels: Object.keys(copy.labels).sort(),
    annotations: Object.keys(copy.annotations).sort(),
  };
  const annotations: Texts = {
    ...own.annotations,
    ...copy.annotations,
    ...known.annotations,
    [MIRROR_ANNOTATION]: keyOf(source.metadata),
    [RECORD_ANNOTATION]: JSON.stringify(record),
  };
  const content = mirror
    ? { ...structuredClone(copy.content), ...ownFields(mirror, order) }
    : { ...copy.content };
  if (dialect.keysAnnotation && hasData(source)) {
    const keys = dataKeys(copy.content);
    annotations[dialect.keysAnnotation] = keys.sort().join(",");
    for (const map of DATA_MAPS) {
      const others = mirror ? ownData(mirror, map, dialect) : {};
      const merged = {
        ...pickKeys(others, (key) => !keys.includes(key)),
        ...mapAt(content, [map]),
      };
      if (Object.keys(merged).length > 0) content[map] = merged;
    }
  }
  if (mirror) keepAssigned(content, mirror);
  const { uid, resourceVersion, finalizers, ownerReferences: owners } = mirror?.metadata ?? {};
  const ownerReferences = offer.copiesOwners && !pull ? source.metadata.ownerReferences : owners;
  const labels = { ...own.labels, ...copy.labels, ...known.labels };
  return {
    ...content,
    metadata: { ...target, uid, resourceVersion, finalizers, ownerReferences, labels, annotations },
  };
}

export function isUpToDate(mirror: AnyObject, draft: AnyDraft): boolean {
  const metadataOf = (it: AnyDraft) => ({ ...marksOf(it), owners: it.metadata.ownerReferences });
  return (
    isSameFields(metadataOf(mirror), metadataOf(draft)) &&
    isSameFields(contentOf(mirror), contentOf(draft))
  );
}

/** The fields of a mirror over which its source has no say. */
function ownFields(mirror: AnyObject, { offer: { dialect }, pull }: Order): Fields | undefined {
  const copied = pull ? PULLED : dialect.onlyFields;
  // A Secret that may hold keys of its own keeps the type that goes with them.
  const isOwn = (key: string) =>
    !copied?.includes(key) || (key === "type" && dialect.keysAnnotation !== undefined);
  return copied && pickKeys(contentOf(mirror), isOwn);
}

/** The labels and annotations of a mirror that did not come from its source. */
function ownMarks(mirror: KubeObject, { offer, pull }: Order): Marks {
  const marks = marksOf(mirror);
  if (pull) return marks;
  const record = recordOf(mirror);
  const own = (map: keyof Marks, isCopied: boolean | undefined) =>
    pickKeys(marks[map], (key) => {
      if (isReservedKey(key)) return key.startsWith(offer.dialect.prefix);
      if (record) return !record[map].includes(key);
      // The tool that made it copied these wholesale, tracking marks and all.
      return !isCopied || !(travels(key) || isTrackingKey(key));
    });
  return {
    labels: own("labels", offer.copiesLabels),
    annotations: own("annotations", offer.copiesAnnotations),
  };
}

function hasData({ kind }: KubeObject): boolean {
  return kind === "Secret" || kind === "ConfigMap";
}

function dataKeys(content: Fields): string[] {
  return DATA_MAPS.flatMap((map) => Object.keys(mapAt(content, [map]) ?? {}));
}

function ownData(mirror: AnyObject, map: string, { keysAnnotation = "" }: Dialect): Fields {
  const copied = new Set(splitList(mirror.metadata.annotations?.[keysAnnotation] ?? ""));
  return pickKeys(mapAt(mirror, [map]) ?? {}, (key) => !copied.has(key));
}

/** What Secrets of some types cannot be without. `e30K` is `{}`. */
const PLACEHOLDERS: Record<string, Texts> = {
  "kubernetes.io/tls": { "tls.crt": "", "tls.key": "" },
  "kubernetes.io/dockerconfigjson": { ".dockerconfigjson": "e30K" },
  "kubernetes.io/dockercfg": { ".dockercfg": "e30K" },
  "kubernetes.io/basic-auth": { username: "", password: "" },
};

/** Such a mirror holds data that did not come from its source, and that would go with it. */
export function holdsOwnData({ kind }: { kind: string }): boolean {
  return kind === "PersistentVolumeClaim" || kind === "VolumeSnapshot";
}

/** What is left of a mirror without its source's data. Undefined if nothing is: delete it. */
export function remainsOf(
  mirror: AnyObject,
  dialect: Dialect,
  pull: boolean,
): AnyDraft | undefined {
  if (holdsOwnData(mirror)) {
    const [labels, annotations] = [mirror.metadata.labels, mirror.metadata.annotations].map(
      (marks) => pickKeys(marks ?? {}, (key) => !isReservedKey(key)),
    );
    return { ...mirror, metadata: { ...mirror.metadata, labels, annotations } };
  }
  const own = Object.fromEntries(DATA_MAPS.map((map) => [map, ownData(mirror, map, dialect)]));
  const isShared = dialect.keysAnnotation && hasData(mirror) && dataKeys(own).length > 0;
  if (!pull && !isShared) return undefined;
  const annotations = pickKeys(marksOf(mirror).annotations, (key) =>
    pull ? key !== dialect.keysAnnotation : !isReservedKey(key),
  );
  const data = { ...PLACEHOLDERS[String(mirror.type)], ...own.data };
  const binaryData = mirror.binaryData && own.binaryData;
  return { ...mirror, data, binaryData, metadata: { ...mirror.metadata, annotations } };
}
