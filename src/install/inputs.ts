// What the objects of an install are made from, and the names that they share.
import type { Operators } from "./operators.ts";
import type { Rights } from "./rights.ts";
import type { Values } from "./values.ts";

export const PORTS = {
  admin: 8081,
  api: 8080,
  gateway: 8000,
  workspaces: 8001,
  extProc: 9002,
  controlPlane: 9003,
  envoy: 8092,
} as const;
export const CONFIG_MAP = "davit";
export const CONFIG_FILE = "davit.yaml";
export const CONFIG_FOLDER = "/etc/davit";
export const CONFIG_PATH = `${CONFIG_FOLDER}/${CONFIG_FILE}`;
export const STORE_FOLDER = "/var/lib/davit";
export const COMPONENT_LABEL = "davit.dev/component";

/** For the chart each is a template expression, so look into one only through the operators. */
export interface Inputs extends Operators {
  readonly values: Values;
  readonly namespace: string;
  readonly agentImage: string;
  /** `sandbox.domain`, with no port. */
  readonly domain: string;
  readonly configText: string;
  readonly configDigest: string;
  /** As JSON. */
  readonly routerAddresses: string;
  readonly envoyConfigText: string;
  readonly envoyConfigDigest: string;
  readonly rights: Rights;
  readonly routerRights: Rights;
}

export interface InstallObject {
  readonly [field: string]: unknown;
  readonly kind: string;
}

/** An `objectStoreClaim` is the object store, unless the config names one. */
export function installedConfig(
  { merge, ifSet }: Operators,
  values: Values,
  given: object,
): object {
  return merge(
    ifSet(values.objectStoreClaim, { objectStore: { directory: STORE_FOLDER } }, {}),
    given,
  );
}

export function selectorOf(name: string): Record<string, string> {
  return { [COMPONENT_LABEL]: name };
}

export function labelsOf(name: string): Record<string, string> {
  return { "app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "davit" };
}

export function metadataOf(name: string, namespace?: string, more: object = {}): object {
  return { name, namespace, labels: labelsOf("davit"), ...more };
}

export function routerAddress(namespace: string): string {
  return `davit-router.${namespace}.svc:${PORTS.controlPlane}`;
}
