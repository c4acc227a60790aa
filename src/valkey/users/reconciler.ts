// A ValkeyUser's status and connection Secret. Its instance's controller does the rest.

import { Secrets, secretData } from "../../kube/builtin.ts";
import { reconciling } from "../../runtime/controller/conditions.ts";
import type { Pass } from "../../runtime/controller/controller.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import type { Outcome } from "../../runtime/controller/reconciler.ts";
import { applyOwned } from "../../runtime/ownership/apply.ts";
import { ownerReference } from "../../runtime/ownership/marks.ts";
import type { ValkeyCaches } from "../caches.ts";
import type { ValkeyUser } from "./kind.ts";

function lookUp(caches: ValkeyCaches, { spec, metadata: { namespace, uid } }: ValkeyUser) {
  const { kind, name } = spec.instance;
  const instance = (kind === "ValkeyCluster" ? caches.clusters : caches.failovers).get({
    namespace,
    name,
  });
  return {
    title: `${kind} ${name}`,
    exists: instance !== undefined && !instance.metadata.deletionTimestamp,
    report: caches.userReports.get(`${kind}/${namespace}/${name}`, uid),
  };
}

export async function reconcileUser(
  caches: ValkeyCaches,
  user: ValkeyUser,
  { kube }: Pass,
): Promise<Outcome<ValkeyUser>> {
  const { title, exists, report } = lookUp(caches, user);
  const { namespace, name, generation } = user.metadata;
  if (!exists) throw new Stall("InstanceNotFound", `There is no ${title} in this namespace.`);
  if (!report || report.generation !== generation)
    return { health: reconciling("WaitingForInstance", `Waiting for the ${title}.`) };
  if (report.connection) {
    const metadata = {
      ...user.spec.connectionSecret,
      namespace,
      name: `${name}-connection`,
      ownerReferences: [ownerReference(user)],
    };
    const draft = { metadata, data: secretData(report.connection) };
    await applyOwned(kube, Secrets, draft, { owner: user, cache: caches.secrets });
  }
  return { health: report.health };
}

export function finalizeUser(caches: ValkeyCaches, user: ValkeyUser): Outcome<ValkeyUser> | "done" {
  const { title, exists, report } = lookUp(caches, user);
  if (!exists || report?.isRemoved) return "done";
  return {
    health: reconciling("Removing", `Waiting for every server of the ${title} to drop the user.`),
  };
}
