// What a workload's values refer to.
import { secretNameOf, sortedEntries } from "../names.ts";
import type { Registry, Scalar, Value, Workload } from "./schema.ts";

const VALKEY = "valkey:";

export interface SecretKey {
  readonly name: string;
  readonly key: string;
  /** Set if the Secret is that Valkey's connection Secret. */
  readonly valkey?: string;
}

export function segmentsOf(value: Value): readonly Scalar[] {
  return value.kind === "template" ? value.segments : [value];
}

/** Every scalar in a workload's variables and files, with its path from the workload. */
export function scalarsOf(workload: Workload): { scalar: Scalar; path: PropertyKey[] }[] {
  return (["environment", "files"] as const).flatMap((field) =>
    sortedEntries(workload[field]).flatMap(([name, value]) =>
      segmentsOf(value).map((scalar, i) => ({
        scalar,
        path: value.kind === "template" ? [field, name, "segments", i] : [field, name],
      })),
    ),
  );
}

export function secretKeyOf(scalar: Scalar): SecretKey | undefined {
  if (scalar.kind === "secret")
    return { name: secretNameOf(scalar.reference.ref), key: scalar.reference.key };
  if (scalar.kind === "credential")
    return { name: secretNameOf(scalar.reference.name), key: scalar.key };
  if (scalar.kind !== "output" || !scalar.resourceId.startsWith(VALKEY)) return undefined;
  const valkey = scalar.resourceId.slice(VALKEY.length);
  return { name: `${valkey}-connection`, key: scalar.output, valkey };
}

/** The id of the workload whose output a scalar reads. */
export function producerOf(scalar: Scalar): string | undefined {
  if (scalar.kind !== "output" || scalar.resourceId.startsWith(VALKEY)) return undefined;
  return scalar.resourceId.replace(/^(service|workload|ingress):/, "");
}

export function secretNamesOf(workloads: Registry): string[] {
  const scalars = Object.values(workloads).flatMap(scalarsOf);
  return [...new Set(scalars.flatMap(({ scalar }) => secretKeyOf(scalar)?.name ?? []))];
}

export function valkeysOf(workload: Workload): string[] {
  return scalarsOf(workload).flatMap(({ scalar }) => secretKeyOf(scalar)?.valkey ?? []);
}

/** Reading another workload's output is a dependency too. Reading its own is not. */
export function dependenciesOf(workload: Workload): string[] {
  const producers = scalarsOf(workload)
    .flatMap(({ scalar }) => producerOf(scalar) ?? [])
    .filter((id) => id !== workload.id);
  const declared = Object.keys({ ...workload.dependsOn, ...workload.startsAfter });
  return [...new Set([...declared, ...producers])].sort();
}

export function declaresDependency({ dependsOn, startsAfter }: Workload, id: string): boolean {
  return dependsOn?.[id] === true || startsAfter?.[id] === true;
}
