// What a schema cannot say is wrong with a registry.
import type { z } from "zod";
import { nearest, type Problem } from "../../lib/validation.ts";
import { DNS_LABEL } from "../../runtime/kinds/names.ts";
import { nameOf, publicName, volumeClaimName } from "../names.ts";
import { graphOf } from "./graph.ts";
import { producerOf, scalarsOf, secretKeyOf, segmentsOf } from "./references.ts";
import {
  MAX_WORKLOADS,
  type Registry,
  type Value,
  type Workload,
  workload as workloadSchema,
} from "./schema.ts";

/** A ConfigMap holds 1 MiB, and Linux starts no program with a variable over 128 KiB. */
export const MAX_FILE_BYTES = 1_000_000;
export const MAX_VARIABLE_BYTES = 128_000;
const VARIABLE_NAME = /^[-._a-zA-Z][-._a-zA-Z0-9]{0,239}$/;
const MAX_HINTS = 20;
/** etcd stores 1.5 MiB for an object, with its status and the record of who set each field. */
const MAX_SPEC_BYTES = 1_200_000;

type Report = (path: readonly PropertyKey[], message: string) => void;

/**
 * Adds the checks of its `workloads` to a spec's schema. They run even if the shape is wrong
 * somewhere, on the fields that are sound, so that one run shows every problem.
 */
export function withRegistryChecks<S extends z.ZodObject>(spec: S): S {
  return spec.superRefine(
    (value, context) => {
      const written = (value as { workloads?: unknown } | undefined)?.workloads;
      if (!isMap(written) || Object.keys(written).length > MAX_WORKLOADS) return;
      const isSound = context.issues.length === 0;
      if (Buffer.byteLength(JSON.stringify(value)) > MAX_SPEC_BYTES) {
        const message = `is larger than the limit of ${MAX_SPEC_BYTES} bytes as JSON; split it, or move files into Secrets or the image`;
        context.addIssue({ code: "custom", path: [], message });
      }
      const workloads = isSound ? (written as Registry) : soundFieldsOf(written);
      for (const { path, message } of registryProblems(workloads))
        context.addIssue({ code: "custom", path: ["workloads", ...path], message });
      for (const { path, message } of volumeProblems(workloads, value.volumes))
        context.addIssue({ code: "custom", path: [...path], message });
    },
    { when: () => true },
  );
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function soundFieldsOf(written: Record<string, unknown>): Registry {
  const workloads = Object.entries(written).map(([id, fields]) => {
    const sound = Object.entries(workloadSchema.shape).flatMap(([field, schema]) => {
      const parsed = schema.safeParse(isMap(fields) ? fields[field] : undefined);
      return parsed.success ? [[field, parsed.data]] : [];
    });
    return [id, { id, ...Object.fromEntries(sound) }];
  });
  return Object.fromEntries(workloads);
}

export function registryProblems(workloads: Registry): Problem[] {
  const problems: Problem[] = [];
  const taken = new Map<string, string>();
  const hint = (id: string): string =>
    problems.length < MAX_HINTS ? `; the nearest is "${nearest(id, Object.keys(workloads))}"` : "";
  for (const [id, workload] of Object.entries(workloads)) {
    const report: Report = (path, message) => problems.push({ path: [id, ...path], message });
    const take: Take = (what, path) => {
      const holder = taken.get(what);
      if (holder !== undefined) report(path, `${what} is already taken by ${holder}`);
      else taken.set(what, [id, ...path].join("."));
    };
    if (workload.id !== id) report(["id"], `must be the same as its key, "${id}"`);
    take(`the name "${nameOf(id)}"`, []);
    checkPorts(id, workload, report, take);
    checkVolumes(id, workload, report, take);
    checkPaths(workload, report);
    checkJob(workload, report);
    checkExpanded(workload, report);
    for (const [i, name] of (workload.hostnames ?? []).entries())
      if (name !== nameOf(id)) take(`the name "${name}"`, ["hostnames", i]);
    checkText(workload, report);
    checkLimits(workload, report);
    checkReferences(workload, workloads, report, hint);
  }
  for (const cycle of graphOf(workloads).cycles) {
    const [first = "", second = ""] = cycle;
    const path = [
      first,
      workloads[first]?.dependsOn?.[second] ? "dependsOn" : "startsAfter",
      second,
    ];
    problems.push({ path, message: `is in a dependency cycle: ${cycle.join(" -> ")}` });
  }
  return problems;
}

function volumeProblems(workloads: Registry, written: unknown): Problem[] {
  const ids = Object.keys(isMap(written) ? written : {});
  const twins = [...Map.groupBy(ids, nameOf).values()].flatMap(([first, ...others]) =>
    others.map((id) => ({ path: ["volumes", id], message: `names the same claim as ${first}` })),
  );
  const unknown = Object.entries(workloads).flatMap(([id, { mounts = {} }]) =>
    Object.entries(mounts)
      .filter(([, { volume }]) => volume !== undefined && !ids.includes(volume))
      .map(([at]) => ({
        path: ["workloads", id, "mounts", at, "volume"],
        message: "is not among the stack's volumes",
      })),
  );
  return [...twins, ...unknown];
}

function checkExpanded({ expand = [], environment = {} }: Workload, report: Report): void {
  for (const [i, name] of expand.entries())
    if (!Object.hasOwn(environment, name)) report(["expand", i], "is not among its variables");
}

function checkJob(workload: Workload, report: Report): void {
  if (!workload.job) return;
  for (const field of ["health", "ports", "exposure"] as const)
    if (workload[field]) report([field], "is not for a job, which runs to its end");
  if ((workload.replicas ?? 1) > 1) report(["replicas"], "must be 0 or 1 for a job");
}

type Take = (what: string, path: readonly PropertyKey[]) => void;

function checkPorts(id: string, workload: Workload, report: Report, take: Take): void {
  const ports = Object.entries(workload.ports ?? {});
  if (ports.length > 0 && /^\d/.test(nameOf(id)))
    report(["id"], "must start with a letter, because it names a Service");
  if (workload.exposure === "public") take(`the name "${publicName(id)}"`, ["exposure"]);
  for (const [name, { port, protocol = "tcp", publishedPort }] of ports) {
    take(`the port name "${nameOf(name)}" of ${id}`, ["ports", name]);
    take(`port ${port}/${protocol} of ${id}`, ["ports", name, "port"]);
    if (publishedPort === undefined) continue;
    const path = ["ports", name, "publishedPort"];
    take(`the published port ${publishedPort}${protocol === "udp" ? "/udp" : ""}`, path);
    if (workload.exposure !== "public") report(path, "needs exposure: public");
    if ((workload.replicas ?? 1) > 1) report(path, "needs a workload with at most one replica");
    const hidden = ports.find(
      ([, other]) =>
        other.port === publishedPort &&
        other.publishedPort === undefined &&
        (other.protocol ?? "tcp") === protocol,
    );
    if (hidden) report(path, `is also the outside port of "${hidden[0]}"`);
  }
}

function checkVolumes(id: string, workload: Workload, report: Report, take: Take): void {
  const volumes = Object.entries(workload.persistence ?? {});
  if (volumes.length > 0 && (workload.replicas ?? 1) > 1)
    report(["replicas"], "must be 0 or 1 with persistence: replicas would write to one volume");
  for (const [key, volume] of volumes) {
    if (volume.id !== key)
      report(["persistence", key, "id"], `must be the same as its key, "${key}"`);
    take(`the volume name "${volumeClaimName(id, key)}"`, ["persistence", key]);
  }
}

function checkPaths(workload: Workload, report: Report): void {
  const { files = {}, fileModes = {}, persistence = {}, mounts: folders = {} } = workload;
  for (const at of Object.keys(fileModes))
    if (!Object.hasOwn(files, at)) report(["fileModes", at], "is not among its files");
  for (const [at, { volume, medium, seed }] of Object.entries(folders)) {
    if (medium && volume !== undefined) report(["mounts", at, "medium"], "is not for a volume");
    if (seed && volume === undefined) report(["mounts", at, "seed"], "needs a volume");
  }
  const mounts = [
    ...Object.keys(folders).map((at) => ({ at, path: ["mounts", at] })),
    ...Object.entries(persistence).map(([key, { mountPath }]) => ({
      at: mountPath.replace(/(?<=.)\/$/, ""),
      path: ["persistence", key, "mountPath"],
    })),
    ...Object.keys(files).map((at) => ({ at, path: ["files", at] })),
  ];
  const seen = new Set<string>();
  for (const { at, path } of mounts) {
    const steps = at.split("/");
    const above = steps
      .map((_, i) => steps.slice(0, i).join("/"))
      .find((parent) => parent && Object.hasOwn(files, parent));
    if (!isCleanPath(at))
      report(path, 'must be an absolute path below /, with no empty, "." or ".." step');
    else if (seen.has(at)) report(path, `${at} is already the path of a volume`);
    else if (above) report(path, `is inside ${above}, which is a file`);
    seen.add(at);
  }
}

function isCleanPath(path: string): boolean {
  const [root, ...steps] = path.split("/");
  const isClean = (step: string) => !["", ".", ".."].includes(step) && !step.includes("\0");
  return root === "" && steps.length > 0 && path.length <= 1024 && steps.every(isClean);
}

function checkText(workload: Workload, report: Report): void {
  const literalsOf = (value: Value): string =>
    segmentsOf(value)
      .map((scalar) => (scalar.kind === "literal" && !scalar.encode ? scalar.value : ""))
      .join("");
  for (const [name, value] of Object.entries(workload.environment ?? {})) {
    const path = ["environment", name];
    const text = literalsOf(value);
    if (!VARIABLE_NAME.test(name))
      report(
        path,
        'must be named with at most 240 letters, digits, "_", "-" and ".", and no digit first',
      );
    if (text.includes("\0")) report(path, "cannot hold a zero byte; use a file");
    if (Buffer.byteLength(text) > MAX_VARIABLE_BYTES)
      report(path, `must have at most ${MAX_VARIABLE_BYTES} bytes; use a file`);
  }
  const files = Object.values(workload.files ?? {}).map(literalsOf);
  if (Buffer.byteLength(files.join("")) > MAX_FILE_BYTES)
    report(["files"], `must have at most ${MAX_FILE_BYTES} bytes together`);
  for (const field of ["command", "args"] as const) {
    const index = workload[field]?.findIndex((item) => item.includes("\0")) ?? -1;
    if (index >= 0) report([field, index], "cannot hold a zero byte");
  }
}

function checkLimits({ resources = {} }: Workload, report: Report): void {
  const pairs = [
    ["cpuMillis", "cpuLimitMillis"],
    ["memoryMiB", "memoryLimitMiB"],
  ] as const;
  for (const [request, limit] of pairs) {
    if ((resources[request] ?? 0) > (resources[limit] ?? Number.POSITIVE_INFINITY))
      report(["resources", limit], `must be at least ${request}`);
  }
}

function checkReferences(
  workload: Workload,
  workloads: Registry,
  report: Report,
  hint: (id: string) => string,
): void {
  const missing = (id: string) => `there is no workload "${id}"${hint(id)}`;
  for (const field of ["dependsOn", "startsAfter"] as const) {
    const absent = Object.keys(workload[field] ?? {}).filter((id) => !Object.hasOwn(workloads, id));
    for (const id of absent) report([field, id], missing(id));
  }
  for (const { scalar, path } of scalarsOf(workload)) {
    if (scalar.kind !== "output") continue;
    const id = producerOf(scalar);
    if (id === undefined) {
      if (!DNS_LABEL.test(secretKeyOf(scalar)?.valkey ?? ""))
        report([...path, "resourceId"], "must have a Valkey's name after valkey:");
      continue;
    }
    const ports = Object.keys(workloads[id]?.ports ?? {});
    const outputs = ["host", "port", "endpoint", ...ports.map((name) => `ports.${name}`)];
    if (!Object.hasOwn(workloads, id)) report([...path, "resourceId"], missing(id));
    else if (ports.length === 0)
      report([...path, "resourceId"], `"${id}" has no ports, and so no outputs`);
    else if (!outputs.includes(scalar.output))
      report([...path, "output"], `must be one of ${outputs.join(", ")}`);
  }
}
