import { z } from "zod";
import { boundHash, namespaceTag } from "../../lib/bound-keys.ts";
import { defineKind, type ObjectOf } from "../../runtime/kinds/kind.ts";
import { idOf, type TenantKey } from "./secrets.ts";

export const SandboxKeys = defineKind({
  kind: "SandboxKey",
  plural: "sandboxkeys",
  shortNames: ["sbk"],
  description:
    "An API key that opens its own namespace. `davit sandbox key create` makes one; deleting it revokes the key.",
  spec: z.strictObject({
    sha256: z
      .string()
      .max(64)
      .regex(/^[0-9a-f]{64}$/, "must be 64 hex digits")
      .describe("Of the key, which is stored nowhere."),
    name: z.string().max(63).optional().describe("For people."),
    expiresAt: z.string().max(32).optional().describe("When it stops working, in RFC 3339."),
  }),
  columns: [
    { name: "Key", type: "string", jsonPath: ".spec.name" },
    { name: "Expires", type: "string", jsonPath: ".spec.expiresAt" },
  ],
});

export type SandboxKey = ObjectOf<typeof SandboxKeys>;

export function tenantKeyOf({ metadata, spec }: SandboxKey): TenantKey {
  const { namespace, creationTimestamp: createdAt } = metadata;
  const hash = boundHash(namespaceTag(namespace), spec.sha256);
  const { name = "", expiresAt } = spec;
  return { id: idOf(hash), name, namespace, namespaceUid: undefined, hash, createdAt, expiresAt };
}

/** A time that cannot be read has passed. */
export function hasExpired({ expiresAt }: TenantKey, now: number): boolean {
  return expiresAt !== undefined && !(now < Date.parse(expiresAt));
}
