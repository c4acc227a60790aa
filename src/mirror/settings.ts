// The `mirror` section of the config file.

import { z } from "zod";
import { durationAtLeast } from "../runtime/config/schema.ts";
import { GROUP } from "../runtime/kinds/kind.ts";
import { DISCOVER, groupKindOf, KIND_NAME, parseKindName } from "./kinds/names.ts";

export const DIALECT_NAMES = ["kubemirror", "reflector", "replicator"] as const;

const kindName = z
  .string()
  .max(320)
  .refine(
    (name) => name === DISCOVER || KIND_NAME.test(name),
    "must be Kind.version or Kind.version.group, such as Ingress.v1.networking.k8s.io, or discover",
  )
  .refine((name) => parseKindName(name).group !== GROUP, "davit's own kinds cannot be mirrored");

const kindNames = z
  .array(kindName)
  .max(256)
  .refine(
    (names) => new Set(names.map((name) => groupKindOf(parseKindName(name)))).size === names.length,
    "names a kind twice; one version of each is enough",
  );

const namespaceGlobs = z
  .array(z.string().regex(/^[-a-z0-9*?]{1,63}$/, "must be a namespace's name, perhaps with * or ?"))
  .max(1000);

export const mirrorSettings = z.strictObject({
  dialects: z
    .array(z.enum(DIALECT_NAMES))
    .min(1)
    .default(["kubemirror"])
    .describe("Whose labels and annotations to follow: kubemirror, reflector, replicator."),
  kinds: z
    .union([z.literal(DISCOVER), kindNames], {
      error: "must be discover, or a list such as [Secret.v1, Ingress.v1.networking.k8s.io]",
    })
    .default(["Secret.v1", "ConfigMap.v1"])
    .describe(
      "The kinds to mirror, as `Kind.version[.group]`. `discover`, alone or in the list, adds every kind but RBAC, workload, policy and generated ones.",
    ),
  scanInterval: durationAtLeast("1s")
    .default("1m")
    .describe("How often to look for kinds that came into use or went out of it."),
  maxTargets: z
    .int()
    .min(1)
    .max(100_000)
    .default(1000)
    .describe("The most namespaces that one source is pushed to."),
  excludedNamespaces: namespaceGlobs
    .default(["kube-system", "kube-public", "kube-node-lease"])
    .describe("Namespaces that never get a mirror. Names or globs."),
  includedNamespaces: namespaceGlobs
    .default(["*"])
    .describe("Only these namespaces get mirrors. Names or globs."),
  sourceNamespaces: namespaceGlobs
    .default(["*"])
    .describe("Only objects in these namespaces may be sources. Names or globs."),
  ownNamespaceSecrets: z
    .array(z.string().regex(/^[-a-z0-9]+\/[-.a-z0-9]+$/, "must be a Secret's namespace/name"))
    .max(1000)
    .default([])
    .describe(
      "The Secrets, as namespace/name, that may be mirrored into davit's own namespace, such as a Gateway's certificate.",
    ),
});

export type MirrorSettings = z.output<typeof mirrorSettings>;

export function kindEntries({ kinds }: MirrorSettings): readonly string[] {
  return typeof kinds === "string" ? [kinds] : kinds;
}
