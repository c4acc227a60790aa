import { z } from "zod";
import { paused, withRules } from "../../runtime/kinds/fields.ts";
import { defineKind, type ObjectOf } from "../../runtime/kinds/kind.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import { connectionSecret, passwordSecrets } from "../fields.ts";
import { ruleProblem } from "./rules.ts";

export const ValkeyUsers = defineKind({
  kind: "ValkeyUser",
  plural: "valkeyusers",
  shortNames: ["vku"],
  description: "An ACL user on every server of a ValkeyCluster or ValkeyFailover.",
  maxNameLength: 63,
  spec: z.strictObject({
    instance: withRules(
      z.strictObject({
        kind: z.enum(["ValkeyCluster", "ValkeyFailover"]).describe("The instance's kind."),
        name: dnsLabel.describe("Its name, in this namespace."),
      }),
      { rule: "self == oldSelf", message: "cannot be changed" },
    ).describe("The instance that gets the user."),
    username: withRules(
      z
        .string()
        .max(128)
        .regex(/^[!-~]+$/, "must be printable ASCII with no spaces"),
      {
        rule: "self != 'default' && !self.startsWith('davit-')",
        message: "default and names that start with davit- are system users",
        holds: (name) => name !== "default" && !name.startsWith("davit-"),
      },
    ).describe("The name to log in with."),
    rules: z.string().max(8192).describe("ACL rules, in order, such as ~app:* +@read."),
    passwordSecrets: passwordSecrets.describe(
      "Secrets with a key password. List two to rotate: both work, and the last is published.",
    ),
    connectionSecret,
    paused,
  }),
  check({ rules }) {
    const message = ruleProblem(rules);
    return message ? [{ path: ["spec", "rules"], message }] : [];
  },
  columns: [
    { name: "Instance", type: "string", jsonPath: ".spec.instance.name" },
    { name: "Username", type: "string", jsonPath: ".spec.username" },
  ],
});

export type ValkeyUser = ObjectOf<typeof ValkeyUsers>;
