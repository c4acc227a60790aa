// A new image is asked for its version, in a Pod of its own, before any server runs it.
import { type Pod, Pods } from "../../kube/builtin.ts";
import { Stall } from "../../lib/errors.ts";
import { reconciling } from "../../runtime/controller/conditions.ts";
import { hashOf } from "../../runtime/kinds/names.ts";
import { compareVersions } from "../protocol/info.ts";
import type { Instance } from "./instance.ts";
import { shardOf } from "./layout.ts";
import { placement, serverContainer } from "./pod-template.ts";

const PRINT_VERSION =
  "{ valkey-server --version || redis-server --version; } >/dev/termination-log";
export const CANNOT_START = /^(ErrImage|ImagePull|InvalidImage|CreateContainer)/;

export const CHECKING_IMAGE = reconciling("CheckingImage", "Asking the new image for its version.");

/** The image that the servers are to run, which stays the old one until the new is accepted. */
export async function resolveImage(instance: Instance): Promise<string> {
  const { spec, object, world, pass } = instance;
  const { image = spec.image, version } = object.status ?? {};
  const name = `${instance.name}-version-${hashOf([spec.image, spec.imagePullSecrets], 6)}`;
  const needsCheck = image !== spec.image && version !== undefined;
  const checks = world.pods.of(object).filter((pod) => shardOf(pod) === undefined);
  for (const pod of checks) {
    if (!pod.metadata.deletionTimestamp && !(needsCheck && pod.metadata.name === name))
      await pass.kube.delete(Pods, pod);
  }
  if (needsCheck) {
    const isAccepted = await instance.attempt(async () => {
      const pod = checks.find(({ metadata }) => metadata.name === name);
      return accepts(pod ?? (await startCheck(instance, name)), spec.image, version);
    });
    if (!isAccepted) return image;
  }
  await instance.record({ image: spec.image });
  return spec.image;
}

function startCheck(instance: Instance, name: string): Promise<Pod> {
  const { spec } = instance;
  const amounts = { cpu: "100m", memory: "64Mi" };
  const container = {
    ...serverContainer(spec, spec.image),
    command: ["sh", "-c", PRINT_VERSION],
    resources: { requests: amounts, limits: amounts },
  };
  return instance.apply(instance.world.pods.cache, {
    metadata: instance.meta(name),
    spec: { ...placement(spec), restartPolicy: "Never", containers: [container] },
  });
}

function accepts(pod: Pod, image: string, running: string): boolean {
  const { waiting, terminated } = pod.status?.containerStatuses?.[0]?.state ?? {};
  if (CANNOT_START.test(waiting?.reason ?? ""))
    throw new Stall(
      "InvalidImage",
      `The image ${image} cannot be pulled or started. Check its name.`,
    );
  if (!terminated) return false;
  const version = /\bv=(\d+\.\d+\.\d+)/.exec(terminated.message ?? "")?.[1];
  if (!version) {
    const message = `The image ${image} did not run valkey-server or redis-server. To try again, delete the Pod ${pod.metadata.name}.`;
    throw new Stall("InvalidImage", message);
  }
  if (compareVersions(version, running) >= 0) return true;
  const message = `The image ${image} has version ${version}, which cannot read the data of ${running}. Set spec.image back.`;
  throw new Stall("DowngradeRefused", message);
}
