// A new image is asked for its version, in a Pod of its own, before any server runs it.

import { type Pod, Pods } from "../../kube/builtin.ts";
import type { StartObstacle } from "../../kube/pod-status.ts";
import { containerStatus, startObstacles } from "../../kube/pod-status.ts";
import { hashOf } from "../../lib/digest.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { reconciling, stalled } from "../../runtime/controller/conditions.ts";
import { attempt } from "../../runtime/controller/outcomes.ts";
import type { Instance } from "../instance/instance.ts";
import { CONTAINER, IMAGE_CHECK_NAME, NAME_LABEL, shardOf } from "../instance/layout.ts";
import { compareVersions } from "../protocol/info.ts";
import type { Member } from "../servers/member.ts";
import { placement, serverContainer } from "./pod-template.ts";

const PRINT_VERSION =
  "{ valkey-server --version || redis-server --version; } >/dev/termination-log";

const CHECKING_IMAGE = reconciling("CheckingImage", "Asking the new image for its version.");

/** Records `spec.image` for the next pass once it is accepted. Until then it says what is awaited. */
export async function checkImage(
  instance: Instance,
  members: readonly Member[],
): Promise<Health | undefined> {
  const { spec, object, caches, pass, image } = instance;
  const { version } = object.status ?? {};
  const name = `${instance.name}-version-${hashOf([spec.image, spec.imagePullSecrets], 6)}`;
  const needsCheck = image !== spec.image && version !== undefined;
  const checks = caches.pods.of(object).filter((pod) => shardOf(pod) === undefined);
  for (const pod of checks) {
    if (!pod.metadata.deletionTimestamp && !(needsCheck && pod.metadata.name === name))
      await pass.kube.delete(Pods, pod);
  }
  if (needsCheck) {
    const known = checks.find(({ metadata }) => metadata.name === name);
    const { value: pod, problem } = await attempt(async () => known ?? startCheck(instance, name));
    const isRedis = members.some(({ server }) => server?.isRedis && server.version === version);
    const objection = problem ?? objectionTo(pod, spec.image, { version, isRedis });
    if (objection) return objection;
  }
  await instance.record({ image: spec.image });
  return image === spec.image ? undefined : CHECKING_IMAGE;
}

function startCheck(instance: Instance, name: string): Promise<Pod> {
  const { spec } = instance;
  const amounts = { cpu: "100m", memory: "64Mi" };
  const container = {
    ...serverContainer(spec, spec.image),
    command: ["sh", "-c", PRINT_VERSION],
    resources: { requests: amounts, limits: amounts },
  };
  return instance.apply(instance.caches.pods.cache, {
    metadata: instance.meta(name, {
      labels: { ...spec.podLabels, [NAME_LABEL]: IMAGE_CHECK_NAME },
      annotations: spec.podAnnotations,
    }),
    spec: { ...placement(spec), restartPolicy: "Never", containers: [container] },
  });
}

export function objectionTo(
  pod: Pod,
  image: string,
  running: { version: string; isRedis: boolean },
): Health | undefined {
  if (startObstacles(pod).some(isImageFault))
    return stalled(
      "InvalidImage",
      `The image ${image} cannot be pulled or started. Check its name.`,
    );
  const terminated = containerStatus(pod, CONTAINER)?.state?.terminated;
  if (!terminated) return CHECKING_IMAGE;
  const version = /\bv=(\d+\.\d+\.\d+)/.exec(terminated.message ?? "")?.[1];
  if (!version) {
    const message = `The image ${image} did not run valkey-server or redis-server. To try again, delete the Pod ${pod.metadata.name}.`;
    return stalled("InvalidImage", message);
  }
  // The formats parted after 7.2. Only Redis has a 7.4, which tells even while no server answers.
  const isLaterRedis =
    compareVersions(running.version, "7.2") > 0 &&
    (running.isRedis || compareVersions(running.version, "8.0") < 0);
  const isForeign = isLaterRedis && !terminated.message?.startsWith("Redis");
  if (!isForeign && compareVersions(version, running.version) >= 0) return undefined;
  const message = `The image ${image} has version ${version}, which cannot read the data of ${isForeign ? "Redis " : ""}${running.version}. Set spec.image back.`;
  return stalled("DowngradeRefused", message);
}

export function isImageFault({ cause, reason }: Pick<StartObstacle, "cause" | "reason">): boolean {
  return cause === "image" || reason.startsWith("CreateContainer");
}
