// A login with a part's own rights and no others, to prove that its rules are enough.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { aggregatedRoles } from "../../src/install/accounts.ts";
import { RUNTIME_RIGHTS, rightsOf } from "../../src/install/rights.ts";
import { parts } from "../../src/parts.ts";
import type { Part } from "../../src/runtime/part.ts";
import { apply, kubectl, STATE } from "./cluster.ts";
import { eventually } from "./eventually.ts";

/** Returns the path of a kubeconfig for the main cluster. */
export async function kubeconfigFor(part: Part, settings: unknown = {}): Promise<string> {
  const name = `davit-${part.name}-${crypto.randomUUID().slice(0, 6)}`;
  const apiGroup = "rbac.authorization.k8s.io";
  const rules = [RUNTIME_RIGHTS, rightsOf(part, part.settings?.parse(settings))].flatMap(
    ({ cluster }) => cluster,
  );
  await apply(
    "default",
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name } },
    { apiVersion: `${apiGroup}/v1`, kind: "ClusterRole", metadata: { name }, rules },
    {
      apiVersion: `${apiGroup}/v1`,
      kind: "ClusterRoleBinding",
      metadata: { name },
      roleRef: { apiGroup, kind: "ClusterRole", name },
      subjects: [{ kind: "ServiceAccount", namespace: "default", name }],
    },
  );
  const ownRules = part.ownNamespaceRules?.(part.settings?.parse(settings));
  if (ownRules)
    await apply(
      "davit-system",
      { apiVersion: "v1", kind: "Namespace", metadata: { name: "davit-system" } },
      { apiVersion: `${apiGroup}/v1`, kind: "Role", metadata: { name }, rules: ownRules },
      {
        apiVersion: `${apiGroup}/v1`,
        kind: "RoleBinding",
        metadata: { name },
        roleRef: { apiGroup, kind: "Role", name },
        subjects: [{ kind: "ServiceAccount", namespace: "default", name }],
      },
    );
  return kubeconfigOf("default", name);
}

/** A kubeconfig for someone who has the built-in role `admin` in one namespace, and nothing else. */
export async function namespaceAdmin(namespace: string): Promise<string> {
  const name = `admin-${crypto.randomUUID().slice(0, 6)}`;
  const roles = aggregatedRoles({ namespace: "davit-system" }, parts);
  await apply(
    namespace,
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name } },
    ...roles,
  );
  const subject = `--serviceaccount=${namespace}:${name}`;
  await kubectl(["create", "rolebinding", name, "-n", namespace, "--clusterrole=admin", subject]);
  const file = await kubeconfigOf(namespace, name);
  await eventually(() => kubectl(["--kubeconfig", file, "auth", "can-i", "create", "sandboxkeys"]));
  return file;
}

async function kubeconfigOf(namespace: string, name: string): Promise<string> {
  const config = JSON.parse(
    await kubectl(["config", "view", "--flatten", "--minify", "-o", "json"]),
  );
  config.users[0].user = {
    token: (await kubectl(["create", "token", "-n", namespace, name])).trim(),
  };
  config.contexts[0].context.namespace = namespace;
  const file = join(STATE, `${name}.kubeconfig`);
  writeFileSync(file, JSON.stringify(config));
  return file;
}
