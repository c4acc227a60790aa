// Housekeeping, the same for clusters, failover sets and Sentinels: Secrets, StatefulSets, Services,
// and the users and settings of the running servers.
//
// Each step returns its problems and the rest go on, so that one bad setting keeps no server from
// being healed. A stalled problem is for the user to mend; a reconciling one passes by itself.
// Files come before servers, so that a restart never takes back a login that a server was given.
// Settings go the other way, since only a server can judge them.

import { hashOf } from "../../lib/digest.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { reconciling, stalled } from "../../runtime/controller/conditions.ts";
import { problemOf } from "../../runtime/controller/outcomes.ts";
import type { ClientEndpoint } from "../config/connection-secret.ts";
import { connectionValues } from "../config/connection-secret.ts";
import type { AclAccount, InstanceCredentials } from "../config/credentials.ts";
import { defaultAccount, resolveCredentials, systemAccounts } from "../config/credentials.ts";
import { FILES_PATH, renderFiles } from "../config/files.ts";
import {
  baseSettings,
  derivedMaxMemory,
  ownedKeys,
  SERVER_DEFAULTS,
  userSettings,
} from "../config/settings.ts";
import { settingsFile } from "../config/vetting.ts";
import type { Instance, SecretValues } from "../instance/instance.ts";
import { clientServiceName, portOf } from "../instance/layout.ts";
import { gated, restoreProblem } from "../restore/gate.ts";
import type { LiveMember, Member } from "../servers/member.ts";
import { isLive } from "../servers/member.ts";
import type { Snapshot } from "../servers/observe.ts";
import type { Servers } from "../servers/servers.ts";
import { hasAccount, syncServer } from "../servers/sync.ts";
import type { TlsMaterial } from "../tls/material.ts";
import { resolveTls } from "../tls/material.ts";
import { resolveUsers } from "../users/accounts.ts";
import { whyNotAdmitted } from "../workloads/admission.ts";
import { checkImage, isImageFault } from "../workloads/image.ts";
import { refreshMounts } from "../workloads/pods.ts";
import {
  announceSettings,
  applyPodServices,
  choosePodServices,
  hasPodServices,
  isHiddenFromSentinels,
  stableAddresses,
  unannounced,
} from "../workloads/services.ts";
import type { Sizes } from "../workloads/stateful-sets.ts";
import { applyShard } from "../workloads/stateful-sets.ts";
import { updateClaims } from "../workloads/volumes.ts";
import { faultOf } from "./faults.ts";
import { tooFewDatabases, tooLittleMemory } from "./room.ts";

const CONFIGURING = reconciling("Configuring", "Updating the servers' settings.");

export interface Extras {
  readonly files?: SecretValues;
  /** For servers that differ from what the files give them all. */
  accountsFor?(accounts: readonly AclAccount[], member: LiveMember): readonly AclAccount[];
  readonly connection?: ClientEndpoint["more"];
}

export interface Configured {
  readonly problems: readonly Health[];
  /**
   * False if a template or a setting was refused: no running server is restarted into that. Also
   * false if a server was just changed, as the plan's reason to restart it may no longer hold.
   */
  readonly mayRestart: boolean;
  /** A server was just changed, so the plan may rest on a limit that it no longer has. */
  readonly hasChanged: boolean;
  readonly tls: TlsMaterial | undefined;
}

export async function configure(
  snapshot: Snapshot,
  sizes: Sizes,
  extras: Extras = {},
): Promise<Configured> {
  const { instance, members } = snapshot;
  const stored = await instance.readSecret("files");
  const credentials = await resolveCredentials(instance, stored);
  await choosePodServices(instance);
  // Before the certificate, which names them.
  const ofServices = await problemOf(() => applyPodServices(instance, members));
  const { tls, problem: ofTls } = await resolveTls(instance, stored);
  const ofImage = await checkImage(instance, members);

  const before = JSON.parse(stored["accounts.json"] ?? "[]") as AclAccount[];
  const kept = credentials.problem && before.find(({ username }) => username === "default");
  const open = kept ?? defaultAccount(instance.mode, credentials);
  const users = await resolveUsers(snapshot, before);
  const shards = [...sizes.keys()].sort((a, b) => a - b);
  const wanted = [open, ...systemAccounts(instance, credentials, shards), ...users.accounts];
  const accounts = gated(instance.object, wanted);
  const isRenewed = members.every(({ server }) => server?.fingerprint === tls?.fingerprint);
  const trusted = tls && isRenewed ? { ...tls, former: undefined } : tls;
  const ofDatabases = tooFewDatabases(instance, members);
  const ofRoom = ofDatabases ?? tooLittleMemory(instance, members);
  // A server that crashes starts from the files too.
  const settings = ofDatabases
    ? stored.settings
    : settingsFile(userSettings(instance.spec), members, stored.settings);
  const addresses = instance.mode === "failover" ? stableAddresses(instance) : [];
  const files = {
    ...renderFiles(instance.object, { credentials, accounts, tls: trusted, settings }),
    "accounts.json": JSON.stringify(wanted),
    // So that Sentinels never know one server by two addresses, even while davit is away.
    addresses: addresses.map((it) => `${it.join(" ")}\n`).join("") || undefined,
    ...extras.files,
  };
  await instance.writeSecret("files", files);

  const ofSets = await applyStatefulSets(instance, sizes);
  const ofPods = await applyAroundPods(snapshot);
  const ofServers = await Promise.all(
    members
      .filter(isLive)
      .map((member) =>
        configureServer(snapshot, member, extras.accountsFor?.(accounts, member) ?? accounts, tls),
      ),
  );
  await refreshMounts(instance, members, hashOf(files));

  const { object } = instance;
  const host = instance.host(clientServiceName(object));
  const endpoint = { host, port: portOf(object), ca: tls?.ca, more: extras.connection ?? {} };
  const ofConnection = await publishConnection(snapshot, endpoint, credentials, open);
  users.report(endpoint, (account) => isEverywhere(members, account));
  const ofInputs = [credentials.problem, ofTls, ownedKeysProblem(instance), ofImage, ofRoom];
  const problems = [
    ofInputs,
    restoreProblem(object),
    ofSets,
    ofServices,
    ofPods,
    ofServers,
    ofConnection,
  ];
  const hasChanged = ofServers.flat().includes(CONFIGURING);
  const isRefused = ofServers.flat().some((it) => it?.state === "stalled");
  return {
    problems: problems.flat(2).filter((it) => !!it),
    mayRestart: !ofRoom && !ofSets && !isRefused && !hasChanged,
    hasChanged,
    tls,
  };
}

function ownedKeysProblem({ spec }: Instance): Health | undefined {
  const owned = ownedKeys(spec).join(", ");
  return owned
    ? stalled("InvalidConfig", `Remove ${owned} from spec.config: davit sets that itself.`)
    : undefined;
}

function applyStatefulSets(instance: Instance, sizes: Sizes): Promise<Health | undefined> {
  return problemOf(async () => {
    for (const [shard, size] of sizes)
      await applyShard(instance, shard, instance.spec.suspend ? 0 : size);
  });
}

/** Each Pod's own volume, and what keeps a Pod from serving. */
async function applyAroundPods({ instance, members }: Snapshot): Promise<(Health | undefined)[]> {
  const { image, spec } = instance;
  const broken = members.find(
    ({ outdated, obstacle }) =>
      image === spec.image && !outdated && obstacle && isImageFault(obstacle),
  );
  const hidden = members.find(({ announced }) => hasPodServices(instance) && !announced);
  const byName = members.find(({ announced }) => isHiddenFromSentinels(spec, announced));
  return [
    await problemOf(() => updateClaims(instance)),
    await whyNotAdmitted(instance, members),
    ...members.map(faultOf),
    broken &&
      stalled("InvalidImage", `${broken.pod} cannot pull or start ${image}. Check spec.image.`),
    byName &&
      stalled(
        "AddressNotAnIp",
        `The balancer of ${byName.pod} has only a host name, so Sentinels give out Pod IPs, which work only inside the cluster. Use access.type NodePort, or no Sentinels.`,
      ),
    hidden &&
      reconciling("WaitingForAddress", `The Service ${hidden.pod} has no outside address yet.`),
  ];
}

async function configureServer(
  { instance, servers }: Snapshot,
  member: LiveMember,
  accounts: readonly AclAccount[],
  tls: TlsMaterial | undefined,
): Promise<(Health | undefined)[]> {
  const { pod, server, announced, internal } = member;
  const settings = {
    ...userSettings(instance.spec),
    ...announceSettings(instance, announced, server.version),
  };
  const defaults = {
    ...SERVER_DEFAULTS,
    ...baseSettings(instance.spec),
    ...unannounced(internal?.host ?? ""),
    maxmemory: derivedMaxMemory(member.memoryLimit),
  };
  try {
    const { changed, refusals } = await syncServer(servers, member, {
      accounts,
      settings,
      defaults,
    });
    return [
      refusals.length > 0 ? stalled("InvalidConfig", refusals.join(" ")) : undefined,
      changed ? CONFIGURING : undefined,
      tls && server.fingerprint !== tls.fingerprint
        ? await reloadCertificate(servers, member)
        : undefined,
    ];
  } catch (error) {
    instance.guard();
    return [reconciling("WaitingForPod", `${pod} stopped answering: ${messageOf(error)}.`)];
  }
}

/** The mount may not have the new files yet, so this is repeated until a new connection shows them. */
async function reloadCertificate(servers: Servers, { pod, server }: LiveMember): Promise<Health> {
  if (server.role !== "sentinel")
    await servers.tryChange(pod, ["CONFIG", "SET", "tls-cert-file", `${FILES_PATH}/tls.crt`]);
  servers.reconnectNextPass(pod);
  return reconciling("RenewingCertificate", "Waiting for the servers to load the new certificate.");
}

/** A new password is published only once every server takes it. */
async function publishConnection(
  { instance, members }: Snapshot,
  endpoint: ClientEndpoint,
  { published, passwords }: InstanceCredentials,
  account: AclAccount,
): Promise<(Health | undefined)[]> {
  const isTaken = isEverywhere(members, account);
  const password = published && !isTaken ? published : passwords.at(-1);
  const values = connectionValues(endpoint, "default", password);
  return [
    await problemOf(() =>
      instance.writeSecret("connection", values, instance.spec.connectionSecret),
    ),
    isTaken && password === published
      ? undefined
      : reconciling("UpdatingUsers", "Giving the servers their passwords."),
  ];
}

function isEverywhere(members: readonly Member[], account: AclAccount): boolean {
  return members.every(({ server, running }) => (server ? hasAccount(server, account) : !running));
}
