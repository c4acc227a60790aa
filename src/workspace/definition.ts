// What a workspace is to be: its class, with the overrides that the class allows.

import { matchesAny } from "../lib/glob.ts";
import { formatProblems, type Problem } from "../lib/validation.ts";
import { stalled } from "../runtime/controller/conditions.ts";
import type { Checked } from "../runtime/controller/outcomes.ts";
import { validateSpec } from "../runtime/kinds/kind.ts";
import { registryProblems } from "../workloads/spec/check.ts";
import type { WorkloadSet } from "../workloads/spec/schema.ts";
import { resourceVariables } from "./extended-resources.ts";
import {
  type AccessEndpoint,
  type Workspace,
  type WorkspaceClass,
  WorkspaceClasses,
} from "./kinds.ts";

export interface Definition
  extends WorkloadSet,
    Pick<ClassSpec, "extendedResources" | "quota" | "maxPerNamespace" | "login" | "idleTimeout"> {
  readonly accessEndpoints: readonly AccessEndpoint[];
}

type ClassSpec = WorkspaceClass["spec"];

const stall = (reason: string, message: string) => ({ problem: stalled(reason, message) });

export function definitionOf(
  workspace: Workspace,
  stored: WorkspaceClass | undefined,
): Checked<Definition> {
  const { workspaceClassRef: name, overrides = {} } = workspace.spec;
  const { namespace } = workspace.metadata;
  if (!stored)
    return stall(
      "ClassNotFound",
      `The WorkspaceClass ${name} does not exist. Create it, or correct spec.workspaceClassRef.`,
    );
  const parsed = validateSpec(WorkspaceClasses, stored);
  if (!parsed.ok)
    return stall(
      "ClassInvalid",
      `The WorkspaceClass ${name} must be corrected: ${formatProblems(parsed.problems)}`,
    );
  const spec = parsed.value;
  if (!matchesAny(spec.allowedNamespaces ?? ["*"], namespace))
    return stall(
      "ClassNotAllowed",
      `The WorkspaceClass ${name} may not be used in ${namespace}. Have it added to the class's allowedNamespaces.`,
    );

  const workloads = Object.fromEntries(
    Object.entries(spec.workloads ?? {}).map(([id, workload]) => {
      const environment = {
        ...workload.environment,
        ...overrides[id]?.environment,
        ...resourceVariables(spec.extendedResources?.[id]),
      };
      const resources = { ...workload.resources, ...overrides[id]?.resources };
      return [id, { ...workload, environment, resources }];
    }),
  );
  const problems = [...overrideProblems(overrides, spec), ...registryProblems(workloads)];
  if (problems.length === 0) return { value: { ...spec, workloads } };
  const located = problems.map((it) => ({ ...it, path: ["spec", "overrides", ...it.path] }));
  return stall("InvalidOverride", formatProblems(located));
}

function overrideProblems(
  overrides: NonNullable<Workspace["spec"]["overrides"]>,
  { workloads = {}, allowedOverrides: allowed = {} }: ClassSpec,
): Problem[] {
  return Object.entries(overrides).flatMap(([id, { environment = {}, resources = {} }]) => {
    if (!Object.hasOwn(workloads, id))
      return [{ path: [id], message: "is not a workload of the class" }];
    const forbidden = "is not among the class's allowedOverrides";
    const ofVariables = Object.keys(environment)
      .filter((name) => !matchesAny(allowed.environment ?? [], name))
      .map((name) => ({ path: [id, "environment", name], message: forbidden }));
    const ofResources = Object.entries(resources).flatMap(([field, amount]) => {
      const path = [id, "resources", field];
      const most = allowed.resources?.[field.startsWith("cpu") ? "maxCpuMillis" : "maxMemoryMiB"];
      if (!allowed.resources) return [{ path, message: forbidden }];
      return most && amount > most
        ? [{ path, message: `must be at most ${most} in this class` }]
        : [];
    });
    return [...ofVariables, ...ofResources];
  });
}
