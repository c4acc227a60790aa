// The part of a pass that is the same for clusters, failover sets and Sentinels.
import { ApiError } from "../../kube/transport.ts";
import { messageOf } from "../../lib/errors.ts";
import { type Health, reconciling, resting, stalled } from "../../runtime/controller/conditions.ts";
import { hashOf } from "../../runtime/kinds/names.ts";
import { compareVersions } from "../protocol/info.ts";
import { clientTls, resolveTls, type TlsMaterial } from "../tls/material.ts";
import { resolveUsers } from "../users/accounts.ts";
import {
  baseSettings,
  derivedMaxMemory,
  ownedKeys,
  SERVER_DEFAULTS,
  userSettings,
} from "./config.ts";
import { type ClientEndpoint, connectionValues } from "./connection-secret.ts";
import {
  type AclAccount,
  defaultAccount,
  type InstanceCredentials,
  resolveCredentials,
  systemAccounts,
} from "./credentials.ts";
import { FILES_PATH, renderFiles } from "./files.ts";
import { CANNOT_START, CHECKING_IMAGE, resolveImage } from "./image.ts";
import { checkNameIsFree, type Instance, type SecretValues } from "./instance.ts";
import { CONTAINER, clientServiceName, hostOf, portOf } from "./layout.ts";
import { isLive, type LiveMember, type Member, type Observation } from "./member.ts";
import { podRevisionOf } from "./pod-template.ts";
import { podOf, refreshMounts, restartPod } from "./pods.ts";
import { podFacts, Servers } from "./servers.ts";
import { announceSettings, applyPodServices, isExposed, unannounced } from "./services.ts";
import { hasAccount, syncServer } from "./settings.ts";
import { applyShard, type Sizes, shrinkShard, updateClaims } from "./workloads.ts";

const BUSY_MS = 500;

export interface Extras {
  readonly files?: SecretValues;
  /** For servers that differ from what the files give them all. */
  accountsFor?(accounts: readonly AclAccount[], member: LiveMember): readonly AclAccount[];
  readonly connection?: ClientEndpoint["more"];
}

export async function beginUpkeep(instance: Instance): Promise<Upkeep> {
  checkNameIsFree(instance);
  const files = await instance.readSecret("files");
  const credentials = await resolveCredentials(instance, files);
  const tls = await resolveTls(instance, files);
  const owned = ownedKeys(instance.spec);
  if (owned.length > 0) {
    const message = `Remove ${owned.join(", ")} from spec.config: davit sets that itself.`;
    instance.problems.push(stalled("InvalidConfig", message));
  }
  return new Upkeep(instance, files, credentials, tls, await resolveImage(instance));
}

export class Upkeep {
  readonly servers: Servers;
  /** Set if a server does not yet have all that it should. */
  pending: Health | undefined;
  #mayRestart = true;
  #failure: Health | undefined;
  /** Connections that were made under an old certificate. */
  readonly #stale: string[] = [];

  constructor(
    readonly instance: Instance,
    readonly files: SecretValues,
    readonly credentials: InstanceCredentials,
    readonly tls: TlsMaterial | undefined,
    readonly image: string,
  ) {
    this.servers = new Servers(instance, {
      password: credentials.operator,
      tls: tls && clientTls(tls),
    });
    if (image !== instance.spec.image) this.pending = CHECKING_IMAGE;
  }

  observe(sizes: Sizes): Promise<Observation[]> {
    const { instance, image } = this;
    return this.servers.observe(podFacts(instance, sizes, podRevisionOf(instance.object, image)));
  }

  /** Files come before servers, so that a restart never takes back what a server was given. */
  async converge(members: readonly Member[], sizes: Sizes, extras: Extras = {}): Promise<void> {
    const { instance, credentials, servers } = this;
    const stored = JSON.parse(this.files["accounts.json"] ?? "[]") as AclAccount[];
    const frozen = credentials.isFrozen
      ? stored.find(({ username }) => username === "default")
      : undefined;
    const open = frozen ?? defaultAccount(instance.mode, credentials);
    const users = await resolveUsers(servers, members, stored);
    const shards = [...sizes.keys()].sort((a, b) => a - b);
    const accounts = [open, ...systemAccounts(instance, credentials, shards), ...users.accounts];
    const isRenewed = members.every(({ server }) => server?.fingerprint === this.tls?.fingerprint);
    const tls = this.tls && isRenewed ? { ...this.tls, former: undefined } : this.tls;
    const files = {
      ...renderFiles(instance.object, { credentials, accounts, tls }),
      ...extras.files,
    };
    await instance.writeSecret("files", files);

    await this.#applyWorkloads(members, sizes);
    await Promise.all(
      members
        .filter(isLive)
        .map((member) => this.#sync(member, extras.accountsFor?.(accounts, member) ?? accounts)),
    );
    await refreshMounts(instance, members, hashOf(files));

    const endpoint = this.#endpoint(extras);
    const isEverywhere = (account: AclAccount): boolean =>
      members.every(({ server, running }) => (server ? hasAccount(server, account) : !running));
    const password =
      credentials.published && !isEverywhere(open)
        ? credentials.published
        : credentials.passwords.at(-1);
    if (password !== credentials.published || !isEverywhere(open))
      this.pending ??= reconciling("UpdatingUsers", "Giving the servers their passwords.");
    await instance.attempt(() =>
      instance.writeSecret(
        "connection",
        connectionValues(endpoint, "default", password),
        instance.spec.connectionSecret,
      ),
    );
    users.report(endpoint, isEverywhere);
  }

  /** The step was put off or refused, so trying again at once would not help. */
  get isHeld(): boolean {
    return !this.#mayRestart || this.#failure !== undefined;
  }

  /** A server may refuse a step, or go, at any time. The next plan starts from what is then true. */
  async take({ reason, message }: Health, step: () => Promise<unknown>): Promise<void> {
    const { world, object, pass, guard } = this.instance;
    try {
      await step();
      if (this.#mayRestart) world.leader.events.normal(object, reason, message);
    } catch (error) {
      guard();
      if (error instanceof ApiError) throw error;
      this.#failure = reconciling(
        reason,
        `${message} The last attempt failed: ${messageOf(error)}`,
      );
      pass.log.info({ problem: messageOf(error), step: message }, "A step failed; will plan again");
    }
  }

  /** A server is not restarted into a template or a setting that has been refused. */
  async restart(member: Member | undefined): Promise<void> {
    if (member && (this.#mayRestart || !member.running)) await restartPod(this.instance, member);
  }

  shrink(shard: number, size: number): Promise<void> {
    return shrinkShard(this.instance, shard, size, this.image);
  }

  /** The end of a pass. `restMs` is how long a ready instance is left alone. */
  outcome(members: readonly Member[], planned: Health, restMs: number) {
    const { spec, problems, object } = this.instance;
    for (const pod of this.#stale) this.servers.connection(pod).close();
    let health = planned.state === "ready" ? (this.pending ?? planned) : (this.#failure ?? planned);
    if (spec.suspend) {
      health = members.some(({ uid }) => uid)
        ? reconciling("Suspending", "Stopping the Pods.")
        : resting("Suspended", "spec.suspend is true. The volumes are kept.");
    }
    if (planned.state !== "stalled") health = problems[0] ?? health;
    const versions = members.flatMap(({ server }) => server?.version ?? []);
    const version = [...versions, object.status?.version ?? []]
      .flat()
      .sort((a, b) => compareVersions(b, a))[0];
    const isBusy =
      !spec.suspend && (planned.state === "reconciling" || (this.pending && problems.length === 0));
    return { health, version, requeueAfterMs: isBusy ? BUSY_MS : restMs };
  }

  async #applyWorkloads(members: readonly Member[], sizes: Sizes): Promise<void> {
    const { instance, image } = this;
    const before = instance.problems.length;
    await instance.attempt(async () => {
      for (const [shard, size] of sizes)
        await applyShard(instance, shard, instance.spec.suspend ? 0 : size, image);
    });
    if (instance.problems.length > before) this.#mayRestart = false;
    await instance.attempt(() => applyPodServices(instance, members));
    await instance.attempt(() => updateClaims(instance));
    const broken = members.find((it) => !it.outdated && CANNOT_START.test(it.waitingFor ?? ""));
    if (broken)
      instance.problems.push(
        stalled("InvalidImage", `${broken.pod} cannot pull or start ${image}. Check spec.image.`),
      );
    const hidden = isExposed(instance) && members.find(({ announced }) => !announced);
    if (hidden)
      this.pending ??= reconciling(
        "WaitingForAddress",
        `The Service ${hidden.pod} has no outside address yet.`,
      );
  }

  async #sync(member: LiveMember, accounts: readonly AclAccount[]): Promise<void> {
    const { instance, servers, tls } = this;
    const { pod, server, announced, internal } = member;
    const limits = podOf(instance, member)?.spec.containers.find(({ name }) => name === CONTAINER)
      ?.resources?.limits;
    const settings = {
      ...userSettings(instance.spec),
      ...announceSettings(instance, announced, server.version),
    };
    const defaults = {
      ...SERVER_DEFAULTS,
      ...baseSettings(instance.spec),
      ...unannounced(internal?.host ?? ""),
      maxmemory: derivedMaxMemory(limits?.memory),
    };
    try {
      const { changed, refusals } = await syncServer(servers, member, {
        accounts,
        settings,
        defaults,
      });
      if (changed) this.pending ??= reconciling("Configuring", "Updating the servers' settings.");
      if (refusals.length > 0) {
        instance.problems.push(stalled("InvalidConfig", refusals.join(" ")));
        this.#mayRestart = false;
      }
      if (!tls || server.fingerprint === tls.fingerprint) return;
      this.pending ??= reconciling(
        "RenewingCertificate",
        "Waiting for the servers to load the new certificate.",
      );
      // The mount may not have the new files yet, so this is repeated until a new connection shows them.
      if (server.role !== "sentinel")
        await servers.tryChange(pod, ["CONFIG", "SET", "tls-cert-file", `${FILES_PATH}/tls.crt`]);
      this.#stale.push(pod);
    } catch (error) {
      instance.guard();
      this.pending ??= reconciling(
        "WaitingForPod",
        `${pod} stopped answering: ${messageOf(error)}.`,
      );
    }
  }

  #endpoint({ connection = {} }: Extras): ClientEndpoint {
    const { object, world } = this.instance;
    const host = hostOf(clientServiceName(object), object, world.settings.clusterDomain);
    return { host, port: portOf(object), ca: this.tls?.ca, more: connection };
  }
}
