// What a service runs, as whom, and with how much.
import type { Workload } from "../../../workloads/spec/schema.ts";
import { placeOf, type Service } from "../read/model.ts";
import type { Subject } from "./context.ts";

export function processOf({ service, place }: Subject): Omit<Workload, "id"> {
  const { image, entrypoint, command, stop_grace_period: grace } = service;
  if (service.build !== undefined) {
    const at = placeOf(service, "build");
    if (image) at.note(`nothing is built: the cluster pulls ${image}, so build and push it first`);
    else
      at.refuse(
        "davit builds no images; add image: with a name that the cluster can pull, then run: docker compose build --push",
      );
  } else if (!image) place.refuse("needs an image");
  // An empty entry point clears the image's, so the command is then the whole of it.
  const isCleared = entrypoint?.length === 0;
  if (isCleared && !command?.length)
    placeOf(service, "entrypoint").refuse("is empty, so it needs a command");
  if (command?.length === 0 && !entrypoint)
    placeOf(service, "command").refuse("can be empty only beside an entrypoint");
  return {
    artifact: { kind: "image", image: image || "none" },
    command: (isCleared ? command : entrypoint) ?? undefined,
    args: (isCleared ? undefined : command) ?? undefined,
    workingDirectory: service.working_dir || undefined,
    user: userOf(service),
    securityContext: securityOf(service),
    resources: resourcesOf(service),
    replicas: service.deploy?.replicas ?? service.scale,
    terminationGracePeriodSeconds: Math.ceil(grace ?? 10),
  };
}

function userOf(service: Service): Workload["user"] {
  if (!service.user) return undefined;
  const [, uid, gid] = /^(\d+)(?::(\d+))?$/.exec(service.user.replace(/\broot\b/g, "0")) ?? [];
  if (uid) return { uid: Number(uid), gid: gid ? Number(gid) : undefined };
  return placeOf(service, "user").refuse(
    'Kubernetes takes only numbers, such as "1000:1000"; `id NAME` in the image prints them',
  );
}

function securityOf(service: Service): Workload["securityContext"] {
  const { cap_add, cap_drop, read_only, security_opt = [] } = service;
  const names = (written?: string[]) => written?.map((it) => it.toUpperCase().replace(/^CAP_/, ""));
  if (service.privileged)
    placeOf(service, "privileged").refuse(
      "would give it the cluster's node; list what it needs under cap_add",
    );
  if (security_opt.some((it) => !/^no-new-privileges([:=]true)?$/.test(it)))
    placeOf(service, "security_opt").refuse(
      "only no-new-privileges is supported; set others in x-davit.podDefaults",
    );
  return {
    ...((cap_add ?? cap_drop) && { capabilities: { add: names(cap_add), drop: names(cap_drop) } }),
    ...(read_only && { readOnlyRootFilesystem: true }),
    ...(security_opt.length > 0 && { allowPrivilegeEscalation: false }),
  };
}

function resourcesOf({ deploy, cpus, mem_limit, mem_reservation }: Service): Workload["resources"] {
  const { limits, reservations } = deploy?.resources ?? {};
  const millis = (cores?: number) => (cores ? Math.max(1, Math.round(cores * 1000)) : undefined);
  const mebibytes = (bytes?: number) => (bytes ? Math.ceil(bytes / 2 ** 20) : undefined);
  const cpuLimitMillis = millis(limits?.cpus ?? cpus);
  const memoryLimitMiB = mebibytes(limits?.memory ?? mem_limit);
  // Kubernetes reserves the whole of a limit that has no request. Docker reserves nothing.
  return {
    cpuMillis: millis(reservations?.cpus) ?? (cpuLimitMillis && 1),
    memoryMiB: mebibytes(reservations?.memory ?? mem_reservation) ?? (memoryLimitMiB && 1),
    cpuLimitMillis,
    memoryLimitMiB,
  };
}
