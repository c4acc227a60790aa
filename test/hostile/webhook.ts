// One admission webhook that does what meshes, image mirrors, Autopilot and policy engines do.
import { ConfigMaps } from "../../src/kube/builtin.ts";
import { apply, kube, kubectl } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { MIRROR } from "./registry.ts";
import { CA, serveToCluster } from "./server.ts";

export const SIDECAR = "a-proxy";
/** A Pod without this label is refused, and so is any object whose label has this value. */
export const TEAM = { label: "team", denied: "nobody" };

const USERS = { first: 1000, last: 1999 };
const amounts = { cpu: "1m", memory: "16Mi" };
const sidecar = {
  name: SIDECAR,
  image: `${MIRROR}busybox:2`,
  command: ["sh", "-c", "echo the proxy; trap exit TERM; sleep inf & wait"],
  resources: { requests: amounts, limits: { ...amounts, cpu: "500m" } },
  securityContext: {
    runAsUser: 1337,
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  },
};

/** For a workspace it is not idempotent: a second time, it changes its own sidecar too. */
function mutatePod(spec, isNew, namespace) {
  for (const container of [...(spec.initContainers ?? []), ...spec.containers]) {
    // So that no Pod starts without the pull secret, whatever the node has.
    if (isNew) container.imagePullPolicy = "Always";
    container.image = container.image.replace(/^localhost\//, MIRROR);
    if (container.resources?.requests?.cpu === "10m") container.resources.requests.cpu = "20m";
  }
  if (isNew && !spec.containers.some(({ name }) => name === SIDECAR))
    spec.containers.unshift(
      namespace.startsWith("ws-") ? sidecar : { ...sidecar, imagePullPolicy: "Always" },
    );
}

/** As on OpenShift, a Pod is given a user of the namespace's range, and may name no other. */
function foreignUser({ securityContext, initContainers = [], containers }) {
  return [securityContext, ...[...initContainers, ...containers].map((it) => it.securityContext)]
    .flatMap((it) => [it?.runAsUser, it?.fsGroup])
    .find((id) => id !== undefined && (id < USERS.first || id > USERS.last));
}

function review({ uid, operation, namespace, object }) {
  const { kind, metadata, spec } = object;
  const team = metadata.labels?.[TEAM.label];
  const isNewPod = kind === "Pod" && operation === "CREATE";
  const refuse = (message) => ({ uid, allowed: false, status: { code: 403, message } });
  if (team === TEAM.denied || (isNewPod && !team)) return refuse("say which team pays for this");
  if (isNewPod) {
    const user = foreignUser(spec);
    if (user !== undefined) return refuse(`the user ${user} is outside the namespace's range`);
    spec.securityContext = { runAsUser: USERS.last, fsGroup: USERS.last, ...spec.securityContext };
  }
  const labels = { ...metadata.labels, "webhook.test/seen": "true" };
  if (kind === "Namespace") labels["pod-security.kubernetes.io/enforce"] = "restricted";
  const patch = [{ op: "add", path: "/metadata/labels", value: labels }];
  const pod = kind === "Pod" ? spec : spec?.template?.spec;
  if (pod) {
    mutatePod(pod, kind !== "Pod" || isNewPod, namespace);
    patch.push({ op: "replace", path: "/spec", value: spec });
  }
  return { uid, allowed: true, patchType: "JSONPatch", patch: btoa(JSON.stringify(patch)) };
}

export async function startWebhook() {
  const server = serveToCluster(async (request) => {
    const { apiVersion, kind, request: asked } = await request.json();
    return Response.json({ apiVersion, kind, response: review(asked) });
  });
  const resources = "pods deployments statefulsets services configmaps secrets namespaces";
  await apply("default", {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: "hostile" },
    webhooks: [
      {
        name: "hostile.webhook.test",
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        timeoutSeconds: 30,
        clientConfig: { url: server.url.origin, caBundle: btoa(CA) },
        rules: [
          {
            operations: ["CREATE", "UPDATE"],
            apiGroups: ["", "apps"],
            apiVersions: ["v1"],
            resources: resources.split(" "),
          },
        ],
      },
    ],
  });
  const probe = { metadata: { namespace: "default", name: "probe" } };
  await eventually(
    async () => (await kube.create(ConfigMaps, probe, { dryRun: true })).metadata.labels,
  );
  return {
    async stop() {
      await kubectl(["delete", "mutatingwebhookconfiguration", "hostile"]);
      await server.stop(true);
    },
  };
}
