// Has a word for every key that the translation does not read, so that none is dropped in silence.
import { nearest } from "../../../lib/validation.ts";
import { isMap } from "../../../workloads/spec/check.ts";
import { entriesOf, type Model, placeOf, type Service } from "../read/model.ts";
import * as schema from "../read/schema.ts";

interface Rules {
  /** Keys that are read elsewhere, or that change nothing in a cluster. */
  readonly read: readonly string[];
  /** The service works without these. By the reason, as keys with spaces between. */
  readonly noted?: Readonly<Record<string, string>>;
  readonly refused?: Readonly<Record<string, string>>;
}

const keysOf = ({ shape }: { shape: object }, more = "") => [
  ...Object.keys(shape),
  ...more.split(" "),
];
const NO_EFFECT = "it has no effect in a cluster";

const SERVICE: Rules = {
  read: keysOf(schema.service, "build"),
  noted: {
    [NO_EFFECT]: "labels label_file annotations attach develop isolation",
    "the cluster keeps the logs; see `davit stack logs`": "logging",
    "the cluster's nodes decide this":
      "pull_policy pull_refresh_after platform ulimits pids_limit oom_score_adj oom_kill_disable mem_swappiness memswap_limit cpu_shares cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpuset blkio_config storage_opt cgroup_parent",
    "the process gets no terminal and no input, so a bare shell ends at once": "tty stdin_open",
    "the command itself is process 1": "init",
    "it is stopped with the image's own signal": "stop_signal",
  },
  refused: {
    "every service has the cluster's network and DNS; remove it, and reach services by name":
      "network_mode dns dns_opt dns_search domainname mac_address external_links",
    "a Pod cannot reach this machine, and has no hosts of its own; use a name that DNS knows":
      "extra_hosts",
    "a service cannot share the node's or another's namespaces; remove it":
      "pid ipc uts cgroup userns_mode",
    "a stack gets no devices or other runtimes; remove it, or put the service behind a profile":
      "devices device_cgroup_rules gpus runtime use_api_socket credential_spec provider models",
    "mount the same named volume in both services": "volumes_from",
    "set it for all services, in x-davit.podDefaults.securityContext": "sysctls group_add",
    "run it as a service that others wait for, or as part of the command":
      "pre_start post_start pre_stop",
  },
};
const DEPLOY: Rules = {
  read: keysOf(schema.deploy),
  noted: { [NO_EFFECT]: "labels endpoint_mode update_config rollback_config" },
  refused: { "choose nodes with x-davit.podDefaults.nodeSelector": "placement" },
};
const SHARE: Rules = {
  read: keysOf(schema.share),
  noted: { "the cluster's nodes decide this": "pids" },
  refused: { "a stack gets no devices; remove it": "devices generic_resources" },
};
const POLICY: Rules = {
  read: keysOf(schema.restartPolicy),
  noted: { "Kubernetes sets the pauses": "delay window" },
};
const ATTACHMENT: Rules = {
  read: keysOf(schema.attachment),
  noted: { [NO_EFFECT]: "priority gw_priority driver_opts interface_name" },
  refused: {
    "the cluster gives addresses; reach the service by name":
      "ipv4_address ipv6_address link_local_ips mac_address",
  },
};
const MOUNT: Rules = {
  read: keysOf(schema.mount, "bind consistency image"),
  noted: { "the memory limit bounds it": "tmpfs" },
};
const MOUNT_OPTIONS: Rules = {
  read: ["nocopy"],
  noted: { [NO_EFFECT]: "labels" },
  refused: { "mount a volume of its own": "subpath" },
};
const PORT: Rules = { read: "target published host_ip protocol mode name app_protocol".split(" ") };
const VOLUME: Rules = {
  read: ["external", "driver", "x-davit"],
  noted: { [NO_EFFECT]: "labels", "its claim is named after the stack and this key": "name" },
  refused: { "choose the storage with x-davit.storageClassName": "driver_opts" },
};
const CONTENT: Rules = {
  read: keysOf(schema.content),
  noted: { [NO_EFFECT]: "labels" },
  refused: { "give its content with file or environment": "driver driver_opts template_driver" },
};
const NETWORK: Rules = {
  read: ["name", "driver", "attachable"],
  noted: {
    [NO_EFFECT]: "labels driver_opts ipam enable_ipv4 enable_ipv6",
    "services reach what else runs in the namespace, and no Docker network": "external",
    "services can reach the outside, unless a NetworkPolicy stops them": "internal",
  },
};
const FILE: Rules = {
  read: keysOf(schema.composeFile),
  refused: {
    "give each file with -f, or use extends": "include",
    "run the model as a service": "models",
  },
};

function judge(map: unknown, { read, noted = {}, refused = {} }: Rules): void {
  if (!isMap(map)) return;
  const reasonIn = (table: Readonly<Record<string, string>>, key: string) =>
    Object.keys(table).find((reason) => table[reason]?.split(" ").includes(key));
  for (const [key, value, place] of entriesOf(map)) {
    if (read.includes(key) || key.startsWith("x-")) continue;
    const [note, refusal] = [reasonIn(noted, key), reasonIn(refused, key)];
    const isOff =
      value === false || value === null || (key === "network_mode" && value === "bridge");
    if (!note && !refusal) {
      const valid = [
        ...read,
        ...Object.values({ ...noted, ...refused }).flatMap((it) => it.split(" ")),
      ];
      place.refuse(`unknown key; the nearest valid key is "${nearest(key, valid)}"`);
    } else if (note && !isOff) place.note(`is left out: ${note}`);
    else if (!isOff) place.refuse(`is not supported: ${refusal}`);
  }
}

function judgeEach(maps: object | null | undefined, rules: Rules): void {
  for (const map of Object.values(maps ?? {})) judge(map, rules);
}

export function judgeOtherKeys(model: Model): void {
  judge(model, FILE);
  judgeEach(model.volumes, VOLUME);
  judgeEach(model.secrets, CONTENT);
  judgeEach(model.configs, CONTENT);
  judgeEach(model.networks, NETWORK);
  for (const volume of Object.values(model.volumes ?? {}))
    if ((volume.driver ?? "local") !== "local")
      placeOf(volume, "driver").refuse(
        "is not supported: choose the storage with x-davit.storageClassName",
      );
  for (const service of Object.values(model.services ?? {})) judgeService(service);
}

function judgeService(service: Service): void {
  const { deploy } = service;
  judge(service, SERVICE);
  judge(service.healthcheck, { read: keysOf(schema.healthcheck) });
  judge(deploy, DEPLOY);
  judge(deploy?.resources, { read: keysOf(schema.resources) });
  judge(deploy?.resources?.limits, SHARE);
  judge(deploy?.resources?.reservations, SHARE);
  judge(deploy?.restart_policy, POLICY);
  if (deploy?.mode && !["replicated", "replicated-job"].includes(deploy.mode))
    placeOf(deploy, "mode").refuse("must be replicated or replicated-job; set replicas instead");
  judgeEach(service.networks, ATTACHMENT);
  judgeEach(service.ports, PORT);
  judgeEach(service.volumes, MOUNT);
  for (const mount of Object.values(service.volumes ?? {})) judge(mount.volume, MOUNT_OPTIONS);
  judgeEach(service.depends_on, { read: keysOf(schema.dependency) });
  judgeEach(service.env_file, { read: keysOf(schema.envFile) });
  judgeEach({ ...service.secrets, ...service.configs }, { read: keysOf(schema.grant) });
}
