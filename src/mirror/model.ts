// What every dialect is parsed into. The engine knows nothing else of them.
import type { DraftMeta, KubeObject } from "../kube/resource.ts";
import type { DIALECT_NAMES } from "./settings.ts";
import type { Rule } from "./transform.ts";

export type Fields = Record<string, unknown>;
export type Texts = Record<string, string>;
export type AnyObject = KubeObject & Fields;
export type AnyDraft = Fields & { metadata: DraftMeta };

export interface Marks {
  readonly labels: Texts;
  readonly annotations: Texts;
}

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
  readonly maxTargets?: number | undefined;
  readonly rules?: readonly Rule[];
  readonly copiesLabels?: boolean;
  readonly copiesAnnotations?: boolean;
  readonly copiesOwners?: boolean;
  readonly neverRecreate?: boolean;
}

/** An object's own word that it is a mirror. */
export interface Claim {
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
  /** The kinds, as `Kind.group`, whose sources it marks with no label. Without it, every kind. */
  readonly onlyKinds?: readonly string[];
  /** Lists the data keys that came from the source. With it, a mirror's own keys survive. */
  readonly keysAnnotation?: string;
  isSource(marks: Marks): boolean;
  /** Throws BadAnnotation. */
  offerOf(marks: Marks, kind: string): Offer;
  claimOf(marks: Marks): Omit<Claim, "dialect"> | undefined;
  /** What its own tool knows a mirror by, so that a user can switch back. */
  marksFor(source: KubeObject, pull: boolean): Marks;
  /** Annotations that are set with each write, and never cause one. */
  stampsFor(source: KubeObject, now: string): Texts;
}

/** Something that a user should hear of. */
export interface Finding {
  readonly reason: string;
  readonly message: string;
}

/** A pattern, selector, rule or template that cannot be used. */
export class BadInput extends Error {}

export class BadAnnotation extends Error {
  constructor(
    readonly annotation: string,
    readonly problem: string,
  ) {
    super(`${annotation}: ${problem}`);
  }
}

/** Parses an annotation, if it is there, and names it in what goes wrong. */
export function readAnnotation<T>(
  { annotations }: Marks,
  name: string,
  parse: (text: string) => T,
): T | undefined {
  const text = annotations[name];
  try {
    return text === undefined ? undefined : parse(text);
  } catch (error) {
    throw error instanceof BadInput ? new BadAnnotation(name, error.message) : error;
  }
}

export function marksOf({ metadata }: { metadata: Partial<DraftMeta> }): Marks {
  return { labels: metadata.labels ?? {}, annotations: metadata.annotations ?? {} };
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function pickKeys<T>(map: Record<string, T>, keep: (key: string) => boolean) {
  return Object.fromEntries(Object.entries(map).filter(([key]) => keep(key)));
}
