// What should become of one name in one namespace.
//
// The object that holds the name decides. One without a mirror's mark is never touched, and one
// with a mark follows the source that it names, so two sources never take a name from each other. A
// mirror is withdrawn only on evidence: while its source is unread or has a problem, it stays.

import type { Namespace } from "../../kube/builtin.ts";
import { MIRROR_ANNOTATION } from "../../kube/copies.ts";
import { type KubeObject, keyOf } from "../../kube/resource.ts";
import type { MirrorFinding, MirrorMark, Place } from "../model.ts";
import type { Order } from "./copy.ts";
import { isSourceKey, type Policy } from "./policy.ts";
import { type PlannedSource, placeOf } from "./source.ts";

export interface MirrorSituation {
  readonly target: Order["target"];
  readonly namespace: Namespace | undefined;
  /** Its metadata is enough, except to refuse a Secret by its type. */
  readonly existing: KubeObject | undefined;
  /** The source that the existing object names. */
  readonly owner: PlannedSource | undefined;
  /** The sources that push here. */
  readonly pushingSources: readonly PlannedSource[];
}

export type MirrorStep =
  | { readonly kind: "write"; readonly order: Order; readonly source: PlannedSource }
  | { readonly kind: "withdraw"; readonly mark: MirrorMark };

export interface TargetFinding extends MirrorFinding {
  /** The source that it concerns, if that is known. */
  readonly source: string | undefined;
}

export interface MirrorDecision {
  readonly step?: MirrorStep | undefined;
  readonly findings: readonly TargetFinding[];
}

export function sourceOf(step: MirrorStep | undefined): string | undefined {
  return step?.kind === "write" ? step.source.key : step?.mark.source;
}

export function decideMirror(situation: MirrorSituation, policy: Policy): MirrorDecision {
  const { target, namespace, existing, pushingSources } = situation;
  if (!namespace || namespace.metadata.deletionTimestamp || existing?.metadata.deletionTimestamp)
    return { findings: [] };
  const mark = existing && policy.mirrorMarkOf(existing);
  const { step, findings } =
    existing && mark
      ? decideMarked(situation, { existing, mark, place: placeOf(namespace) }, policy)
      : { step: existing ? undefined : push(oldest(pushingSources), target), findings: [] };
  // Another source that pushes here gets the name in the pass that follows the withdrawal.
  if (step?.kind === "withdraw") return { step, findings };
  const holder = step?.source.key ?? mark?.source;
  const what = holder ? `the mirror of ${holder}` : "an object that is not this source's mirror";
  const message = `${keyOf(target)} is ${what}, and is left as it is`;
  const conflicts = pushingSources
    .filter(({ key }) => key !== holder)
    .map(({ key }) => ({ source: key, reason: "Conflict", message }));
  return { step, findings: [...findings, ...conflicts] };
}

interface Marked {
  readonly existing: KubeObject;
  readonly mark: MirrorMark;
  readonly place: Place;
}

function decideMarked(situation: MirrorSituation, marked: Marked, policy: Policy): MirrorDecision {
  const { target, owner, pushingSources } = situation;
  const { existing, mark, place } = marked;
  const leave = (reason: string, why: string): MirrorDecision => ({
    findings: [
      { source: mark.source, reason, message: `${keyOf(target)} is left as it is: ${why}` },
    ],
  });
  const withdraw: MirrorDecision = { step: { kind: "withdraw", mark }, findings: [] };
  const isOurs = MIRROR_ANNOTATION in (existing.metadata.annotations ?? {});
  const closed = policy.whyNotTo(place, mark.source ?? pushingSources[0]?.key);
  if (closed && isOurs && !mark.pull && place.name !== policy.ownNamespace) return withdraw;
  const refusal = closed ?? policy.whyNotContent(existing);
  if (refusal) return leave("Refused", refusal);
  if (mark.source === undefined) {
    const alike = pushingSources.filter(
      (it) => it.targets.get(place.name)?.dialect === mark.dialect,
    );
    return { step: push(oldest(alike), target), findings: [] };
  }
  if (!isSourceKey(mark.source) || mark.source === keyOf(target))
    return leave("InvalidMirror", "it must name another object as namespace/name");
  if (!owner) return { findings: [] };
  if (owner.problem?.reason === "Refused") return leave("Refused", owner.problem.message);
  if (owner.state === "held") return { findings: [] };
  if (mark.pull) {
    const pulled = decidePull(owner, marked, target);
    return "reason" in pulled
      ? leave(pulled.reason, pulled.message)
      : { step: pulled, findings: [] };
  }
  if (owner.targets.has(place.name)) return { step: push(owner, target), findings: [] };
  // A lowered cap deletes nothing, and is reported with the source.
  if (owner.skipped.get(place.name)?.reason === "TooManyTargets") return { findings: [] };
  // Asked afresh, since `targets` may not yet reflect a namespace that is new.
  return owner.offers.some(({ pushesTo }) => pushesTo(place)) ? { findings: [] } : withdraw;
}

function decidePull(
  owner: PlannedSource,
  { existing, mark, place }: Marked,
  target: Order["target"],
): MirrorStep | MirrorFinding {
  if (owner.state === "gone" || !owner.object) {
    const hasCopiedKeys = existing.metadata.annotations?.[mark.dialect.keysAnnotation ?? ""];
    if (hasCopiedKeys) return { kind: "withdraw", mark };
    return { reason: "SourceNotFound", message: `there is no ${owner.key}` };
  }
  const offer = owner.offers.find((it) => it.dialect === mark.dialect && it.allowsPull(place));
  if (!offer)
    return {
      reason: "NotAllowed",
      message: `${owner.key} does not allow ${place.name} to pull it`,
    };
  return {
    kind: "write",
    source: owner,
    order: { source: owner.object, offer, pull: true, target },
  };
}

function push(source: PlannedSource | undefined, target: Order["target"]): MirrorStep | undefined {
  const offer = source?.targets.get(target.namespace);
  if (!source?.object || !offer) return undefined;
  return { kind: "write", source, order: { source: source.object, offer, pull: false, target } };
}

function oldest(sources: readonly PlannedSource[]): PlannedSource | undefined {
  const rank = ({ object, key }: PlannedSource) => `${object?.metadata.creationTimestamp} ${key}`;
  return sources.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1))[0];
}
