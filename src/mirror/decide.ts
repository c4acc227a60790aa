// What should become of one name in one namespace.
import type { Namespace } from "../kube/builtin.ts";
import { type KubeObject, keyOf } from "../kube/resource.ts";
import { MIRROR_ANNOTATION } from "../runtime/ownership.ts";
import type { Order } from "./copy.ts";
import type { Claim, Finding, Place } from "./model.ts";
import { isSourceKey, type Policy } from "./policy.ts";
import { type PlannedSource, placeOf } from "./source.ts";

export interface Situation {
  readonly target: Order["target"];
  readonly namespace: Namespace | undefined;
  /** Its metadata is enough, except to refuse a Secret by its type. */
  readonly existing: KubeObject | undefined;
  /** The source that the existing object names. */
  readonly owner: PlannedSource | undefined;
  /** The sources that push here. */
  readonly suitors: readonly PlannedSource[];
}

export type Step =
  | { readonly kind: "write"; readonly order: Order; readonly source: PlannedSource }
  | { readonly kind: "withdraw"; readonly claim: Claim };

export interface TargetFinding extends Finding {
  /** The source that it concerns, if that is known. */
  readonly source: string | undefined;
}

export interface Decision {
  readonly step?: Step | undefined;
  readonly findings: readonly TargetFinding[];
}

export function sourceOf(step: Step | undefined): string | undefined {
  return step?.kind === "write" ? step.source.key : step?.claim.source;
}

export function decide(situation: Situation, policy: Policy): Decision {
  const { target, namespace, existing, suitors } = situation;
  if (!namespace || namespace.metadata.deletionTimestamp || existing?.metadata.deletionTimestamp)
    return { findings: [] };
  const claim = existing && policy.claimOf(existing);
  const { step, findings } =
    existing && claim
      ? decideClaimed(situation, { existing, claim, place: placeOf(namespace) }, policy)
      : { step: existing ? undefined : push(oldest(suitors), target), findings: [] };
  // Once it is withdrawn, the next pass gives its place to a suitor.
  if (step?.kind === "withdraw") return { step, findings };
  const holder = step?.source.key ?? claim?.source;
  const what = holder ? `the mirror of ${holder}` : "an object that is not this source's mirror";
  const message = `${keyOf(target)} is ${what}, and is left as it is`;
  const conflicts = suitors
    .filter(({ key }) => key !== holder)
    .map(({ key }) => ({ source: key, reason: "Conflict", message }));
  return { step, findings: [...findings, ...conflicts] };
}

interface Claimed {
  readonly existing: KubeObject;
  readonly claim: Claim;
  readonly place: Place;
}

function decideClaimed(situation: Situation, claimed: Claimed, policy: Policy): Decision {
  const { target, owner, suitors } = situation;
  const { existing, claim, place } = claimed;
  const leave = (reason: string, why: string): Decision => ({
    findings: [
      { source: claim.source, reason, message: `${keyOf(target)} is left as it is: ${why}` },
    ],
  });
  const withdraw: Decision = { step: { kind: "withdraw", claim }, findings: [] };
  const isOurs = MIRROR_ANNOTATION in (existing.metadata.annotations ?? {});
  const closed = policy.whyNotTo(place);
  if (closed && isOurs && !claim.pull && place.name !== policy.ownNamespace) return withdraw;
  const refusal = closed ?? policy.whyNotContent(existing);
  if (refusal) return leave("Refused", refusal);
  if (claim.source === undefined) {
    const alike = suitors.filter((it) => it.targets.get(place.name)?.dialect === claim.dialect);
    return { step: push(oldest(alike), target), findings: [] };
  }
  if (!isSourceKey(claim.source) || claim.source === keyOf(target))
    return leave("InvalidMirror", "it must name another object as namespace/name");
  if (!owner) return { findings: [] };
  if (owner.problem?.reason === "Refused") return leave("Refused", owner.problem.message);
  if (owner.state === "held") return { findings: [] };
  if (claim.pull) {
    const pulled = decidePull(owner, claimed, target);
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
  { existing, claim, place }: Claimed,
  target: Order["target"],
): Step | Finding {
  if (owner.state === "gone" || !owner.object) {
    const hasCopiedKeys = existing.metadata.annotations?.[claim.dialect.keysAnnotation ?? ""];
    if (hasCopiedKeys) return { kind: "withdraw", claim };
    return { reason: "SourceNotFound", message: `there is no ${owner.key}` };
  }
  const offer = owner.offers.find((it) => it.dialect === claim.dialect && it.allowsPull(place));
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

function push(source: PlannedSource | undefined, target: Order["target"]): Step | undefined {
  const offer = source?.targets.get(target.namespace);
  if (!source?.object || !offer) return undefined;
  return { kind: "write", source, order: { source: source.object, offer, pull: false, target } };
}

function oldest(sources: readonly PlannedSource[]): PlannedSource | undefined {
  const rank = ({ object, key }: PlannedSource) => `${object?.metadata.creationTimestamp} ${key}`;
  return sources.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1))[0];
}
