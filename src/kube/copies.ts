// Tells a copy of an object from an original. It stands below the mirror, because a copy must not
// pass for a key, a kubeconfig or an object of ours also where the mirror is off and another tool
// made it. The mirror's dialects take their prefixes from here.
import type { KubeObject } from "./resource.ts";

export const KUBEMIRROR = "kubemirror.raczylo.com/";
export const REFLECTOR = "reflector.v1.k8s.emberstack.com/";
export const REPLICATOR = "replicator.v1.mittwald.de/";

/** On every copy that davit's mirror writes: `namespace/name` of the source. */
export const MIRROR_ANNOTATION = "davit.dev/mirror-of";

const COPY_ANNOTATIONS = [
  MIRROR_ANNOTATION,
  `${KUBEMIRROR}source-namespace`,
  `${REFLECTOR}reflects`,
  `${REPLICATOR}replicate-from`,
  `${REPLICATOR}replicated-at`,
];

export function isMirror({ metadata: { annotations = {} } }: KubeObject): boolean {
  return COPY_ANNOTATIONS.some((name) => name in annotations);
}
