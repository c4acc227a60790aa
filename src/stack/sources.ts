// The three forms in which a file can hold a stack.

import { z } from "zod";
import { mapOf, type Problem, type Validation, validate } from "../lib/validation.ts";
import { isManifest, manifestProblems } from "../runtime/config/manifests.ts";
import { GROUP } from "../runtime/kinds/kind.ts";
import { nameOf } from "../workloads/names.ts";
import { isMap } from "../workloads/spec/check.ts";
import { type Stack, Stacks, stackSpec } from "./kind.ts";

export interface StackSource {
  /** Undefined for a bare registry. */
  readonly name: string | undefined;
  readonly metadata: {
    readonly namespace?: string;
    readonly labels?: Record<string, string>;
    readonly annotations?: Record<string, string>;
  };
  readonly spec: Stack["spec"];
}

const appManifest = z.looseObject({
  metadata: z
    .looseObject({ slug: z.string().optional(), name: z.string().optional() })
    .optional()
    .catch(undefined),
  infra: z.looseObject({ environments: mapOf(z.string(), z.unknown()) }),
});

export function formOf(document: unknown): "stack" | "app" | "registry" | undefined {
  if (!isMap(document)) return undefined;
  if (isMap(document.infra) && "environments" in document.infra) return "app";
  if (Object.values(document).some((it) => isMap(it) && isMap(it.artifact))) return "registry";
  const isOurs = isManifest(document) && String(document.apiVersion).startsWith(`${GROUP}/`);
  return isOurs && document.kind === Stacks.kind ? "stack" : undefined;
}

/** Problems have paths from the document's root. `environment` picks one of an app manifest's. */
export function readStackSource(document: unknown, environment = "local"): Validation<StackSource> {
  const form = formOf(document);
  if (form === "app") return readApp(document, environment);
  if (form === "registry")
    return readSpec({ workloads: document }, undefined, (path) => path.slice(1));
  const problems = manifestProblems([Stacks], document);
  if (problems.length > 0) return { ok: false, problems };
  const { metadata, spec } = document as Stack;
  const { name, namespace, labels, annotations } = metadata;
  const value = { name, metadata: { namespace, labels, annotations }, spec: stackSpec.parse(spec) };
  return { ok: true, value };
}

/** For `davit check`, which judges Stack manifests by itself. Every environment is checked. */
export function sourceProblems(document: unknown): Problem[] | undefined {
  const form = formOf(document);
  if (form !== "app" && form !== "registry") return undefined;
  const environments = Object.keys(appManifest.safeParse(document).data?.infra.environments ?? {});
  return (environments.length > 0 ? environments : [undefined])
    .map((environment) => readStackSource(document, environment))
    .flatMap((source) => (source.ok ? [] : source.problems));
}

function readApp(document: unknown, environment: string): Validation<StackSource> {
  const app = validate(appManifest, document);
  if (!app.ok) return app;
  const { metadata, infra } = app.value;
  const path = ["infra", "environments"];
  const chosen = Object.hasOwn(infra.environments, environment) && infra.environments[environment];
  if (!isMap(chosen)) {
    const present = Object.keys(infra.environments).join(", ") || "none";
    const message = `has no "${environment}"; choose one with --environment (it has: ${present})`;
    return { ok: false, problems: [{ path, message }] };
  }
  const { domain, tls } = isMap(chosen.networking)
    ? chosen.networking
    : ({} as Record<string, unknown>);
  const networking =
    domain === undefined ? undefined : { domain, ...(isMap(tls) && { scheme: "https" }) };
  const project = metadata?.slug ?? metadata?.name;
  return readSpec(
    { workloads: chosen.workloads ?? {}, networking },
    project && nameOf(`${project}-${environment}`),
    (inner) => [...path, environment, ...inner],
  );
}

function readSpec(
  spec: object,
  name: string | undefined,
  locate: (path: readonly PropertyKey[]) => readonly PropertyKey[],
): Validation<StackSource> {
  const parsed = validate(stackSpec, spec);
  if (parsed.ok) return { ok: true, value: { name, metadata: {}, spec: parsed.value } };
  return { ok: false, problems: parsed.problems.map((it) => ({ ...it, path: locate(it.path) })) };
}
