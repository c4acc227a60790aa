// A custom kind: one zod schema gives its type, its validation and its CRD.
import type { z } from "zod";
import type { KubeObject, NamespacedObject, Resource } from "../../kube/resource.ts";
import { type Problem, type Validation, validate } from "../../lib/validation.ts";
import type { Condition } from "../controller/conditions.ts";

export const GROUP = "davit.dev";
export const VERSION = "v1alpha1";

export interface CommonStatus {
  observedGeneration?: number;
  conditions?: Condition[];
}

export type Custom<Spec, Status> = NamespacedObject & {
  spec: Spec;
  status?: Partial<Status> & CommonStatus;
};
export type ClusterCustom<Spec, Status> = KubeObject & {
  spec: Spec;
  status?: Partial<Status> & CommonStatus;
};
export type AnyCustom = ClusterCustom<unknown, unknown>;

export interface Column {
  readonly name: string;
  readonly type: "string" | "integer" | "boolean" | "date";
  readonly jsonPath: string;
  /** 1 shows it only with `-o wide`. */
  readonly priority?: number;
}

export interface KindDefinition<Spec, Status> {
  readonly kind: string;
  readonly plural: string;
  readonly shortNames?: readonly string[];
  readonly description: string;
  /** Built of `z.strictObject`s, with `.describe()` on every field and a bound on every size. */
  readonly spec: z.ZodType<Spec>;
  /** The kind's own fields. `observedGeneration` and `conditions` are added. */
  readonly status?: z.ZodType<Status>;
  /** The conditions that it reports besides Ready, Reconciling and Stalled. */
  readonly conditions?: readonly string[];
  /** Shown between Ready and Status. */
  readonly columns?: readonly Column[];
  readonly scale?: { readonly specReplicasPath: string; readonly statusReplicasPath: string };
  /** Makes names DNS labels that start with a letter, of at most this length. */
  readonly maxNameLength?: number;
  /** Problems that a schema cannot express, with paths from the object's root. */
  check?(spec: Spec, name: string): Problem[];
}

export interface Kind<T extends AnyCustom = AnyCustom> extends Resource<T> {
  readonly definition: KindDefinition<unknown, unknown>;
}

export type ObjectOf<K> = K extends Resource<infer T> ? T : never;

export function defineKind<Spec, Status>(
  definition: KindDefinition<Spec, Status>,
): Kind<Custom<Spec, Status>> {
  const { kind, plural } = definition;
  return { group: GROUP, version: VERSION, kind, plural, namespaced: true, definition };
}

export function defineClusterKind<Spec, Status>(
  definition: KindDefinition<Spec, Status>,
): Kind<ClusterCustom<Spec, Status>> {
  return { ...defineKind(definition), namespaced: false };
}

/** The spec with its defaults, or all that is wrong with it. The API server lets some faults by. */
export function validateSpec<T extends AnyCustom>(
  { definition }: Kind<T>,
  object: { metadata: { name: string }; spec?: unknown },
): Validation<T["spec"]> {
  const { maxNameLength } = definition;
  const { name } = object.metadata;
  const parsed = validate(definition.spec, object.spec);
  const problems = parsed.ok
    ? (definition.check?.(parsed.value, name) ?? [])
    : parsed.problems.map((it) => ({ ...it, path: ["spec", ...it.path] }));
  if (maxNameLength && !(name.length <= maxNameLength && SHORT_NAME.test(name))) {
    problems.unshift({ path: ["metadata", "name"], message: shortNameRule(maxNameLength) });
  }
  return parsed.ok && problems.length === 0 ? parsed : { ok: false, problems };
}

export const SHORT_NAME = /^[a-z]([-a-z0-9]*[a-z0-9])?$/;

export function shortNameRule(maxLength: number): string {
  return `must start with a letter and have at most ${maxLength} lower-case letters, digits and dashes`;
}
