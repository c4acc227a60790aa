// What a workload's objects are called and marked with.
import { dnsName, fitName } from "../runtime/kinds/names.ts";

/** On every object of a workload. Holds its name. */
export const WORKLOAD_LABEL = "davit.dev/workload";
/** On a Deployment, so that it can be stopped in order when its spec is gone. */
export const DEPENDS_ON_ANNOTATION = "davit.dev/depends-on";
/** In place of a workload's name, on a claim of the stack's own. No workload's name has a dot. */
export const STACK_VOLUME = "stack.volume";
/** On the Pods that must run on one node, because they share volumes. */
export const SHARING_LABEL = "davit.dev/shares-volumes";
export const RETENTION_ANNOTATION = "davit.dev/retention";

/** An id as a DNS label: `Orders_DB` gives `orders-db`. */
export function nameOf(id: string): string {
  const label = id
    .toLowerCase()
    .replace(/[^a-z0-9-]+/g, "-")
    .replace(/^-+|(?<!-)-+$/g, "");
  return fitName(label || "resource");
}

// "davit" is in these two because users often have an app-config or app-secrets of their own.
export const filesName = (id: string): string => fitName(`${nameOf(id)}-davit-files`);
export const valuesName = (id: string): string => fitName(`${nameOf(id)}-davit-values`);
export const jobName = (id: string, revision: string): string =>
  `${fitName(nameOf(id), 52)}-${revision.slice(0, 10)}`;
export const routedName = (id: string): string => fitName(`${nameOf(id)}-davit-routed`);
export const publicName = (id: string): string => fitName(`${nameOf(id)}-public`);
export const volumeClaimName = (id: string, volume: string): string =>
  fitName(`${nameOf(id)}-${nameOf(volume)}`);

export function secretNameOf(reference: string): string {
  return dnsName.safeParse(reference).success ? reference : nameOf(reference);
}

/** A map's entries in an order that does not depend on how it was written. */
export function sortedEntries<T>(map: Readonly<Record<string, T>> | undefined): [string, T][] {
  return Object.entries(map ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
}
