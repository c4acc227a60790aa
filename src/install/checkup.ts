// What `davit doctor` checks whichever parts run.

import {
  CustomResourceDefinitions,
  Deployments,
  type PolicyRule,
  StorageClasses,
} from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import { fullNameOf } from "../kube/resource.ts";
import { hashOf } from "../lib/digest.ts";
import { inParallel } from "../lib/parallel.ts";
import type { Config } from "../runtime/config/schema.ts";
import { SCHEMA_DIGEST, schemaOf } from "../runtime/kinds/crd.ts";
import type { Finding, Part } from "../runtime/part.ts";
import { leaseHolder } from "../runtime/process/lease.ts";
import { INSTALL_CRDS } from "../runtime/process/preflight.ts";
import { rightsFor } from "./rights.ts";

const REVIEWS_AT_ONCE = 8;

export interface Checkup {
  readonly kube: KubeClient;
  readonly config: Config;
  /** Those that are switched on. */
  readonly parts: readonly Part[];
}

export async function checkCrds({ kube, parts }: Checkup): Promise<Finding> {
  const kinds = parts.flatMap((part) => part.kinds);
  const installed = await kube.list(CustomResourceDefinitions, { metadataOnly: true });
  const byName = new Map(
    installed.map(({ metadata }) => [metadata.name, metadata.annotations?.[SCHEMA_DIGEST]]),
  );
  const missing = kinds.map(fullNameOf).filter((name) => !byName.has(name));
  const different = kinds
    .filter((kind) => byName.get(fullNameOf(kind)) !== hashOf(schemaOf(kind)))
    .map(fullNameOf);
  const subject = "CRDs";
  if (missing.length > 0)
    return {
      subject,
      verdict: "failed",
      message: `Missing: ${missing.join(", ")}. Run: ${INSTALL_CRDS}`,
    };
  if (different.length === 0)
    return { subject, verdict: "ok", message: `All ${kinds.length} are installed and current.` };
  return {
    subject,
    verdict: "warning",
    message: `Of another release: ${different.join(", ")}. With the newest davit, run: ${INSTALL_CRDS}`,
  };
}

/** Of the installed service account, or with no install, of whoever asks. */
export async function checkRights({ kube, config, parts }: Checkup): Promise<Finding> {
  const account = (await kube.get(Deployments, { namespace: config.namespace, name: "davit" }))
    ?.spec?.template.spec?.serviceAccountName;
  const user = account && `system:serviceaccount:${config.namespace}:${account}`;
  const rights = rightsFor(parts, config);
  const wanted = [
    ...(config.namespaces ?? [undefined]).flatMap((it) => actionsOf(rights.cluster, it)),
    ...actionsOf(rights.ownNamespace, config.namespace),
  ];
  const actions = [...new Map(wanted.map((action) => [JSON.stringify(action), action])).values()];
  const path = `/apis/authorization.k8s.io/v1/${user ? "" : "self"}subjectaccessreviews`;
  const groups = [
    "system:authenticated",
    "system:serviceaccounts",
    `system:serviceaccounts:${config.namespace}`,
  ];
  const allowed = await inParallel(actions, REVIEWS_AT_ONCE, async (resourceAttributes) => {
    const spec = { resourceAttributes, ...(user && { user, groups }) };
    const reply = await kube.send({ method: "POST", path, body: { spec } });
    return ((await reply.json()) as { status: { allowed: boolean } }).status.allowed;
  });
  const denied = actions
    .filter((_, i) => !allowed[i])
    .map(
      ({ verb, resource, subresource, namespace }) =>
        `${verb} ${resource}${subresource ? `/${subresource}` : ""}${config.namespaces ? ` in ${namespace}` : ""}`,
    );
  const who = account ? `The service account ${account}` : "This kubeconfig";
  if (denied.length === 0)
    return { subject: "Rights", verdict: "ok", message: `${who} may do all that the parts need.` };
  const listed = `${denied.sort().slice(0, 8).join(", ")}${denied.length > 8 ? ` and ${denied.length - 8} more` : ""}`;
  return {
    subject: "Rights",
    verdict: "failed",
    message: `${who} may not ${listed}. \`davit manifests --config FILE\` prints the roles to apply.`,
  };
}

function actionsOf(rules: readonly PolicyRule[], namespace: string | undefined) {
  return rules.flatMap(({ apiGroups = [], resources = [], verbs }) =>
    apiGroups.flatMap((group) =>
      resources.flatMap((name) => {
        const [resource, subresource] = name.split("/");
        return verbs.map((verb) => ({ namespace, group, resource, subresource, verb }));
      }),
    ),
  );
}

export async function checkLeader({ kube, config }: Checkup): Promise<Finding[]> {
  if (!config.leaderElection) return [];
  const holder = await leaseHolder(kube, config.namespace);
  if (holder) return [{ subject: "Leader", verdict: "ok", message: `${holder} holds the Lease.` }];
  const message = `No davit holds the Lease in ${config.namespace}, so nothing is reconciled. If none runs, start one with \`davit run\`, or install it with \`davit manifests\`.`;
  return [{ subject: "Leader", verdict: "failed", message }];
}

export async function checkStorage({ kube }: Checkup): Promise<Finding> {
  const subject = "Storage";
  const classes = await kube.list(StorageClasses);
  const standard = classes.find(
    ({ metadata }) =>
      metadata.annotations?.["storageclass.kubernetes.io/is-default-class"] === "true",
  );
  if (!standard) {
    const message =
      "There is no default StorageClass, so volumes will not bind. Mark one as the default, or name one in each spec.";
    return { subject, verdict: "warning", message };
  }
  const growth = standard.allowVolumeExpansion ? "" : " Its volumes cannot grow.";
  return {
    subject,
    verdict: "ok",
    message: `The default StorageClass is ${standard.metadata.name}.${growth}`,
  };
}
