// An object's own fields, apart from those that the cluster assigns to each object.
import type { Fields } from "../objects.ts";
import { isFields, pickKeys } from "../objects.ts";

import { deleteAt } from "../transform/field-path.ts";

const ENVELOPE = ["apiVersion", "kind", "metadata", "status"];
const JOB_LABELS = ["controller-uid", "job-name"].flatMap((it) => [
  it,
  `batch.kubernetes.io/${it}`,
]);

interface Typed {
  readonly apiVersion: string;
  readonly kind: string;
}

/** Shares its values with the object. */
export function contentOf(object: object): Fields {
  return pickKeys(object as Fields, (key) => !ENVELOPE.includes(key));
}

/** A deep copy of the content that another namespace can take. */
export function portableContent(object: Typed): Fields {
  const content = structuredClone(contentOf(object));
  for (const path of assignedPaths(object, content)) deleteAt(content, path);
  if (isService(object)) for (const port of portsOf(content)) delete port.nodePort;
  return content;
}

/** Gives `content` the values that the cluster assigned to the mirror. */
export function keepAssigned(content: Fields, mirror: Typed & Fields): void {
  for (const path of assignedPaths(mirror, content)) {
    const key = path.at(-1) ?? "";
    const [from, to] = [mirror, content].map((root) => mapAt(root, path.slice(0, -1)));
    if (from?.[key] !== undefined && to) to[key] ??= from[key];
  }
  const type = mapAt(content, ["spec"])?.type;
  if (!isService(mirror) || (type !== "NodePort" && type !== "LoadBalancer")) return;
  for (const port of portsOf(content)) {
    const nodePort = portsOf(mirror).find(({ name }) => name === port.name)?.nodePort;
    if (nodePort) port.nodePort ??= nodePort;
  }
}

function assignedPaths({ apiVersion, kind }: Typed, content: Fields): string[][] {
  const spec = mapAt(content, ["spec"]) ?? {};
  switch (`${apiVersion} ${kind}`) {
    case "v1 Service": {
      const hasIp = spec.clusterIP !== "None" && spec.type !== "ExternalName";
      const hasCheck = spec.type === "LoadBalancer" && spec.externalTrafficPolicy === "Local";
      return [
        ...(hasIp ? ["clusterIP", "clusterIPs"] : []),
        ...(hasCheck ? ["healthCheckNodePort"] : []),
      ].map((field) => ["spec", field]);
    }
    case "v1 ServiceAccount":
      return [["secrets"]];
    case "v1 PersistentVolumeClaim":
      return [["spec", "volumeName"]];
    case "v1 Pod":
      return [["spec", "nodeName"]];
    case "batch/v1 Job": {
      const labels = JOB_LABELS.map((label) => ["spec", "template", "metadata", "labels", label]);
      return spec.manualSelector ? [] : [["spec", "selector"], ...labels];
    }
    default:
      return [];
  }
}

function isService({ apiVersion, kind }: Typed): boolean {
  return apiVersion === "v1" && kind === "Service";
}

function portsOf(content: Fields): Fields[] {
  const ports = mapAt(content, ["spec"])?.ports;
  return Array.isArray(ports) ? ports.filter(isFields) : [];
}

export function mapAt(root: Fields, path: readonly string[]): Fields | undefined {
  const found = path.reduce<unknown>((at, key) => (isFields(at) ? at[key] : undefined), root);
  return isFields(found) ? found : undefined;
}

/** The API server leaves out empty maps and lists, so at the top they equal none. */
export function isSameFields(a: Fields, b: Fields): boolean {
  const [left, right] = [a, b].map((fields) =>
    pickKeys(fields, (key) => {
      const value = fields[key] ?? {};
      return typeof value !== "object" || Object.keys(value).length > 0;
    }),
  );
  return Bun.deepEquals(left, right);
}

/** The JSON merge patch that turns one into the other. */
export function mergePatch(from: Fields, to: Fields): Fields {
  const [before, after] = [new Map(Object.entries(from)), new Map(Object.entries(to))];
  const changes = [...new Set([...before.keys(), ...after.keys()])].flatMap((key) => {
    const [old, next] = [before.get(key), after.get(key)];
    if (Bun.deepEquals(old, next)) return [];
    return [[key, isFields(old) && isFields(next) ? mergePatch(old, next) : (next ?? null)]];
  });
  return Object.fromEntries(changes);
}
