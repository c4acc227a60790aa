// What every dialect is parsed into. The engine knows nothing else of them.

import type { KubeObject } from "../kube/resource.ts";
import type { Marks, Texts } from "./objects.ts";
import type { DIALECT_NAMES } from "./settings.ts";
import type { TransformRule } from "./transform/rules.ts";

/** A namespace, as far as patterns and selectors see it. */
export interface Place {
  readonly name: string;
  readonly labels: Texts;
}

export type Matcher = (place: Place) => boolean;

/** What a source asks for in one dialect. */
export interface Offer {
  readonly dialect: Dialect;
  readonly pushesTo: Matcher;
  readonly allowsPull: Matcher;
  /** Targets given by name, whose absence is worth a word. */
  readonly named?: readonly string[];
  /** Names among its patterns. One that is refused is worth a word, and one that is absent is not. */
  readonly mentioned?: readonly string[];
  readonly maxTargets?: number | undefined;
  readonly rules?: readonly TransformRule[];
  readonly copiesLabels?: boolean;
  readonly copiesAnnotations?: boolean;
  readonly copiesOwners?: boolean;
  readonly neverRecreate?: boolean;
}

/** An object's own word that it is a mirror. */
export interface MirrorMark {
  readonly dialect: Dialect;
  /** A user made the object and asks for it to be filled. It is never deleted. */
  readonly pull: boolean;
  /** `namespace/name`. Replicator's pushed copies do not say. */
  readonly source: string | undefined;
}

export interface Dialect {
  readonly name: (typeof DIALECT_NAMES)[number];
  /** Starts each of its labels and annotations. */
  readonly prefix: string;
  /** The annotations, less the prefix, without which a source gives more. */
  readonly narrowingKeys?: readonly string[];
  /** The kinds, as `Kind.group`, whose sources it marks with no label. Without it, every kind. */
  readonly onlyKinds?: readonly string[];
  /** The fields that a push copies. The others are the mirror's own. Without it, all are copied. */
  readonly onlyFields?: readonly string[];
  /** Lists the data keys that came from the source. With it, a mirror's own keys survive. */
  readonly keysAnnotation?: string;
  isSource(marks: Marks): boolean;
  /** Throws BadAnnotation. */
  offerOf(marks: Marks, kind: string): Offer;
  mirrorMarkOf(marks: Marks): Omit<MirrorMark, "dialect"> | undefined;
  /** What its own tool knows a mirror by, so that a user can switch back. */
  marksFor(source: KubeObject, pull: boolean): Marks;
  /** Annotations that are set with each write, and never cause one. */
  stampsFor(source: KubeObject, now: string): Texts;
}

/** Something that a user should hear of. */
export interface MirrorFinding {
  readonly reason: string;
  readonly message: string;
}
