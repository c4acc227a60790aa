// Who may do what: davit's service accounts, and the people who use its kinds.
import { allow, MANAGE, type Part, READ } from "../runtime/part.ts";
import { HttpRoutes } from "../workloads/gateway-api.ts";
import { type Inputs, type InstallObject, labelsOf, metadataOf } from "./inputs.ts";
import type { Rights } from "./rights.ts";

const apiGroup = "rbac.authorization.k8s.io";
const apiVersion = `${apiGroup}/v1`;

type Account = "davit" | "davit-router";

function grant(
  subject: { name: Account; namespace: string },
  role: { name: string; namespace?: string | undefined },
  rules: unknown,
): InstallObject[] {
  const kind = role.namespace ? "Role" : "ClusterRole";
  const metadata = metadataOf(role.name, role.namespace);
  const roleRef = { apiGroup, kind, name: role.name };
  const subjects = [{ kind: "ServiceAccount", ...subject }];
  return [
    { apiVersion, kind, metadata, rules },
    { apiVersion, kind: `${kind}Binding`, metadata, roleRef, subjects },
  ];
}

function rightsOf(name: Account, { rights, routerRights }: Inputs): Rights {
  return name === "davit" ? rights : routerRights;
}

/** With its rights in davit's own namespace. */
export function account(name: Account, inputs: Inputs): InstallObject[] {
  const { namespace, values } = inputs;
  const metadata = metadataOf(name, namespace, { annotations: values.serviceAccount.annotations });
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    ...grant({ name, namespace }, { name, namespace }, rightsOf(name, inputs).ownNamespace),
  ];
}

/** Its rights in one namespace that it serves, or with none, in all. */
export function servingRights(name: Account, inputs: Inputs, served?: string): InstallObject[] {
  const { namespace } = inputs;
  const role = { name: `${name}.${namespace}`, namespace: served };
  return grant({ name, namespace }, role, rightsOf(name, inputs).cluster);
}

/** Kubernetes itself gives edit all that view has, and admin all that edit has. */
export function aggregatedRoles(
  { namespace }: Pick<Inputs, "namespace">,
  parts: readonly Part[],
): InstallObject[] {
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
