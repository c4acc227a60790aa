// Who may do what: davit's service accounts, and the people who use its kinds.
import { allow, MANAGE, type Part, READ } from "../runtime/part.ts";
import { HttpRoutes } from "../workloads/gateway-api.ts";
import { type Inputs, type InstallObject, labelsOf, metadataOf } from "./inputs.ts";
import type { Rights } from "./rights.ts";

const apiGroup = "rbac.authorization.k8s.io";
const apiVersion = `${apiGroup}/v1`;

export function account(name: string, inputs: Inputs, rights: Rights): InstallObject[] {
  const { namespace, values } = inputs;
  const grant = (
    kind: "ClusterRole" | "Role",
    role: string,
    scope: string | undefined,
    rules: unknown,
  ): InstallObject[] => [
    { apiVersion, kind, metadata: metadataOf(role, scope), rules },
    {
      apiVersion,
      kind: `${kind}Binding`,
      metadata: metadataOf(role, scope),
      roleRef: { apiGroup, kind, name: role },
      subjects: [{ kind: "ServiceAccount", name, namespace }],
    },
  ];
  const metadata = metadataOf(name, namespace, { annotations: values.serviceAccount.annotations });
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    ...grant("ClusterRole", `${name}.${namespace}`, undefined, rights.cluster),
    ...grant("Role", name, namespace, rights.ownNamespace),
  ];
}

/** Kubernetes itself gives edit all that view has, and admin all that edit has. */
export function aggregatedRoles({ namespace }: Inputs, parts: readonly Part[]): InstallObject[] {
  const kinds = parts.flatMap((part) => part.kinds);
  const role = (into: string, rules: unknown): InstallObject => ({
    apiVersion,
    kind: "ClusterRole",
    metadata: metadataOf(`davit-${into}.${namespace}`, undefined, {
      labels: { ...labelsOf("davit"), [`${apiGroup}/aggregate-to-${into}`]: "true" },
    }),
    rules,
  });
  // A kind of the whole cluster sets the teams' rules, so it is not theirs to edit.
  const editable = kinds.filter(({ namespaced }) => namespaced);
  return [
    // `davit stack plan` reads a stack's routes, which the built-in roles do not cover.
    role(
      "view",
      [...kinds, HttpRoutes].map((kind) => allow(READ, kind)),
    ),
    role(
      "edit",
      editable.flatMap((kind) => [
        allow([...MANAGE, "deletecollection"], kind),
        ...(kind.definition.scale ? [allow(["get", "update", "patch"], kind, "scale")] : []),
      ]),
    ),
  ];
}
