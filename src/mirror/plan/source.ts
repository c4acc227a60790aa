// What a source asks for, and which namespaces that comes to.

import { setImmediate as yieldTurn } from "node:timers/promises";
import type { Namespace } from "../../kube/builtin.ts";
import { refOf } from "../../kube/resource.ts";
import { hashOf } from "../../lib/digest.ts";
import { SYNC_STATUS } from "../dialects/kubemirror.ts";
import { readOffer } from "../dialects/offer.ts";
import { BadAnnotation } from "../errors.ts";
import type { MirrorFinding, Offer, Place } from "../model.ts";
import type { AnyObject } from "../objects.ts";
import { marksOf, pickKeys } from "../objects.ts";
import { contentOf } from "./content.ts";
import type { Policy } from "./policy.ts";

const LONGEST_TURN_MS = 10;

export interface Source {
  readonly key: string;
  /** `off` has no marks. `held` is refused or broken: its mirrors stay as they are. */
  readonly state: "gone" | "off" | "held" | "active";
  readonly object?: AnyObject | undefined;
  readonly offers: readonly Offer[];
  /** Why it is held. */
  readonly problem?: MirrorFinding;
  /** Changes when its mirrors may have to. */
  readonly revision: string;
}

export interface Selection {
  /** By namespace. */
  readonly targets: ReadonlyMap<string, Offer>;
  /** The namespaces that it asks for and does not get. */
  readonly skipped: ReadonlyMap<string, MirrorFinding>;
}

export type PlannedSource = Source & Selection;

export function placeOf({ metadata }: Namespace): Place {
  return { name: metadata.name, labels: metadata.labels ?? {} };
}

/** `object` is undefined only if the API server said that there is none. */
export function readSource(key: string, object: AnyObject | undefined, policy: Policy): Source {
  const idle = (state: Source["state"], problem?: MirrorFinding): Source => {
    return { key, state, object, offers: [], problem, revision: state + (problem?.message ?? "") };
  };
  const refusal = policy.whyNotFrom(refOf(key).namespace) ?? policy.whyNotContent(object ?? {});
  if (refusal) return idle("held", { reason: "Refused", message: refusal });
  if (!object || object.metadata.deletionTimestamp) return idle("gone");
  const dialects = policy.dialectsOf(object);
  if (dialects.length === 0) return idle("off");
  const marks = marksOf(object);
  try {
    const offers = dialects.map((dialect) => readOffer(dialect, marks, object.kind));
    const { uid, ownerReferences } = object.metadata;
    const annotations = pickKeys(marks.annotations, (name) => name !== SYNC_STATUS);
    const revision = hashOf([uid, ownerReferences, marks.labels, annotations, contentOf(object)]);
    return { key, state: "active", object, offers, revision };
  } catch (error) {
    if (!(error instanceof BadAnnotation)) throw error;
    return idle("held", { reason: "InvalidSource", message: error.message });
  }
}

/** Over the cap, the namespaces that have a mirror keep it, and the rest go by name. */
export async function selectTargets(
  source: Source,
  namespaces: readonly Namespace[],
  policy: Policy,
  hasMirror: (namespace: string) => boolean,
): Promise<Selection> {
  const home = refOf(source.key).namespace;
  const wanted: { name: string; offer: Offer; rank: number }[] = [];
  const skipped = new Map<string, MirrorFinding>();
  const named = new Set(source.offers.flatMap((offer) => offer.named ?? []));
  let turnStart = performance.now();
  for (const namespace of source.offers.length > 0 ? namespaces : []) {
    // Costly patterns over many namespaces must not hold up the process.
    if (performance.now() - turnStart > LONGEST_TURN_MS) {
      await yieldTurn();
      turnStart = performance.now();
    }
    const place = placeOf(namespace);
    const { name } = place;
    const isNamed = named.delete(name);
    const offer = source.offers.find(({ pushesTo }) => pushesTo(place));
    if (!offer || name === home || namespace.metadata.deletionTimestamp) continue;
    const refusal = policy.whyNotTo(place, source.key);
    if (!refusal) wanted.push({ name, offer, rank: hasMirror(name) ? 0 : 1 });
    else if (isNamed || offer.mentioned?.includes(name))
      skipped.set(name, { reason: "Refused", message: refusal });
  }
  for (const name of named)
    skipped.set(name, { reason: "NamespaceNotFound", message: `there is no namespace ${name}` });
  const cap = Math.min(policy.maxTargets, ...source.offers.map((it) => it.maxTargets ?? Infinity));
  wanted.sort((a, b) => a.rank - b.rank || (a.name < b.name ? -1 : 1));
  for (const { name } of wanted.splice(cap)) {
    const message = `${name} is over the limit of ${cap} targets; narrow the targets or raise the limit`;
    skipped.set(name, { reason: "TooManyTargets", message });
  }
  return { targets: new Map(wanted.map(({ name, offer }) => [name, offer])), skipped };
}
