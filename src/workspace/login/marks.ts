// What the reconciler, the login router and the CLI leave on objects for each other.

import type { Workspace } from "../kinds.ts";

/** In davit's namespace. It leads to `listen.workspaces` of every replica. */
export const ROUTER_SERVICE = { name: "davit-workspaces", port: 8001 } as const;
/** In davit's namespace. */
export const KEY_SECRET = "davit-login-key";

/** On all that a login needs. Kubernetes copies it from a Service to its EndpointSlices. */
export const LOGIN_LABEL = "davit.dev/login";
/** On the Service that stands for an endpoint: the endpoint's URL. */
export const ORIGIN_ANNOTATION = "davit.dev/origin";
export const SERVICE_NAME_LABEL = "kubernetes.io/service-name";

/** On a workspace that was stopped for being idle: when. Taking it off starts the workspace. */
export const ASLEEP_ANNOTATION = "davit.dev/stopped-when-idle";

export function isAsleep({ metadata }: Workspace): boolean {
  return metadata.annotations?.[ASLEEP_ANNOTATION] !== undefined;
}

export function wakePatch({ metadata: { uid } }: Workspace) {
  return { metadata: { uid, annotations: { [ASLEEP_ANNOTATION]: null } } };
}
