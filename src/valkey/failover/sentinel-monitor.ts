// Keeps Sentinels monitoring a failover set, and learns from them who the primary is.
//
// Sentinels and davit can both promote, so they share one counter: the configuration with the
// highest epoch wins, whoever made it. Each pass reads what every Sentinel believes and sends only
// the difference, so one that lost its state is taught again.

import { isIP } from "node:net";
import { type Address, formatAddress } from "../../lib/address.ts";
import { durationMs } from "../../lib/duration.ts";
import { messageOf } from "../../lib/errors.ts";
import { type Health, reconciling, stalled } from "../../runtime/controller/conditions.ts";
import { SENTINEL } from "../config/credentials.ts";
import type { Instance } from "../instance/instance.ts";
import { CommandError, type Connection, type ValkeyCommand } from "../protocol/connection.ts";
import { parseRecords, type ReplyFields } from "../protocol/replies.ts";
import type { ServerLink, ServerLinks } from "../servers/links.ts";
import { isAt, type LiveMember, type Member } from "../servers/member.ts";
import { OBSERVE_MS } from "../servers/servers.ts";
import type { Extras } from "../steps/configure.ts";
import type { ValkeyFailover } from "./kind.ts";
import { downAfterSeconds, type Monitor } from "./monitor.ts";
import type { MonitorView } from "./plan.ts";
import type { SentinelGroup } from "./sentinels.ts";

/** Sentinels that have not acted by this long after their own timeout are taken to be unable to. */
const GRACE_SECONDS = 30;

interface View {
  readonly link: ServerLink;
  readonly connection: Connection;
  /** Undefined if it does not monitor the instance. */
  readonly primary: ReplyFields | undefined;
  readonly replicas: readonly ReplyFields[];
  readonly peers: readonly ReplyFields[];
}

const addressOf = ({ ip = "", port }: ReplyFields): Address => ({ host: ip, port: Number(port) });
const hasFlag = ({ flags = "" }: ReplyFields, flag: string): boolean =>
  flags.split(",").includes(flag);
const epochOf = ({ primary }: View): number => Number(primary?.["config-epoch"] ?? -1);

/** Sentinels hand this address to clients. They take no host names unless told to. */
export function publicAddress({ announced, internal }: Member): Address {
  const { host = "", port = 0 } = (announced && isIP(announced.host) ? announced : internal) ?? {};
  return { host, port };
}

export class SentinelMonitor implements Monitor {
  readonly policy = "Sentinel";
  #views: View[] = [];
  #silence: string | undefined;
  #isChanged = false;

  constructor(
    readonly instance: Instance<ValkeyFailover>,
    readonly group: SentinelGroup,
    readonly links: ServerLinks,
    /** For the Sentinels' user on the data servers. */
    readonly password: string,
  ) {}

  get patienceSeconds(): number {
    return downAfterSeconds(this.instance.object) + GRACE_SECONDS;
  }

  get extras(): Extras {
    const { addresses, monitorName, clientLogin } = this.group;
    const { username = "", password } = clientLogin;
    const lines = addresses.map(({ host, port }) => `${host} ${port} ${monitorName} ${username}\n`);
    const isOurs = !this.instance.spec.externalSentinels;
    return {
      files: { sentinels: lines.join(""), "sentinel-login": password ?? "" },
      connection: {
        sentinels: addresses.map(formatAddress).join(","),
        "sentinel-master": monitorName,
        // The login for external Sentinels can change them, and is not for clients.
        "sentinel-password": isOurs ? password : undefined,
      },
    };
  }

  async observe(members: readonly Member[]): Promise<MonitorView | undefined> {
    const { instance, group } = this;
    const ids = group.targets.map(
      (target) => `${formatAddress(target)} ${Bun.hash(target.password ?? "")}`,
    );
    const links = this.links.keep(`${instance.id}/sentinels`, ids);
    const views = await Promise.all(
      group.targets.map((target, i) => {
        const link = links.get(ids[i] ?? "") as ServerLink;
        return link
          .observe(target, (connection) => this.#read(link, connection))
          .catch((error: unknown) => {
            this.#silence ??= `The Sentinel at ${formatAddress(target)} does not answer: ${messageOf(error)}.`;
            return undefined;
          });
      }),
    );
    this.#views = views.filter((view) => view !== undefined);
    const [newest] = this.#views.toSorted((a, b) => epochOf(b) - epochOf(a));
    const address = newest?.primary && addressOf(newest.primary);
    return {
      epoch: Math.max(0, newest ? epochOf(newest) : 0),
      pod: members.find((member) => isAt(member, address))?.pod,
      isFailingOver: this.#views.some(
        ({ primary }) => primary && hasFlag(primary, "failover_in_progress"),
      ),
    };
  }

  /**
   * A Sentinel takes the configuration with the highest epoch from its peers' hello messages, so
   * that is how it is told of a handover. It passes it on, and tells its clients of the switch.
   */
  async announce(primary: LiveMember, epoch: number): Promise<void> {
    const name = this.group.monitorName;
    const { host, port } = publicAddress(primary);
    await this.#each((view) => {
      const isRight = view.primary && Bun.deepEquals(addressOf(view.primary), { host, port });
      const peer = view.peers.find((it) => !hasFlag(it, "s_down")) ?? view.peers[0];
      if (peer && epochOf(view) < epoch) {
        const hello = [peer.ip, peer.port, peer.runid, epoch, name, host, port, epoch];
        return [["PUBLISH", "__sentinel__:hello", hello.join(",")]];
      }
      if (isRight || !view.primary) return [];
      return [["SENTINEL", "REMOVE", name]];
    });
  }

  async maintain(primary: LiveMember, members: readonly Member[]): Promise<Health | undefined> {
    const { monitorName: name, addresses } = this.group;
    if (Number(this.#settings().quorum) > addresses.length)
      return stalled(
        "InvalidQuorum",
        `monitor.quorum is more than the ${addresses.length} Sentinels.`,
      );
    const replicas = members.filter((member) => member.pod !== primary.pod && !member.terminating);
    // A Sentinel asks for the replicas at once, and then only every ten seconds.
    const isEarly =
      replicas.some(({ server }) => server && !server.upstream?.up) &&
      !this.#views.some((it) => it.primary);
    await this.#each((view) =>
      view.primary ? this.#update(view) : isEarly ? [] : this.#monitor(primary),
    );

    const isUp = (entry: ReplyFields): boolean => !hasFlag(entry, "s_down");
    const isEntryOf = (entry: ReplyFields, member: Member) =>
      Bun.deepEquals(addressOf(entry), publicAddress(member));
    const knowsAll = (view: View): boolean =>
      view.primary !== undefined &&
      isUp(view.primary) &&
      view.peers.filter(isUp).length >= addresses.length - 1 &&
      replicas.every((member) => view.replicas.some((it) => isUp(it) && isEntryOf(it, member)));
    const waiting = (message: string) => reconciling("WaitingForSentinels", message);
    if (this.#views.length < addresses.length)
      return waiting(this.#silence ?? "Waiting for the Sentinels to start.");
    if (this.#isChanged || !this.#views.every(knowsAll))
      return waiting(
        this.#silence ?? "The Sentinels have yet to find every server and each other.",
      );

    // All of them are whole and see a healthy primary, so one can afford to learn everything anew.
    // Unlike SENTINEL RESET, a new monitor has it do that at once.
    const cluttered = this.#views.find(
      (view) =>
        !view.peers.every(isUp) ||
        view.replicas.some((it) => !members.some((m) => isEntryOf(it, m))),
    );
    await this.#each((view) =>
      view === cluttered ? [["SENTINEL", "REMOVE", name], ...this.#monitor(primary)] : [],
    );
    return cluttered && waiting("The Sentinels are forgetting what has gone, one at a time.");
  }

  async release(): Promise<boolean> {
    await this.#each(({ primary }) =>
      primary ? [["SENTINEL", "REMOVE", this.group.monitorName]] : [],
    );
    return this.#silence === undefined;
  }

  #monitor(primary: Member): ValkeyCommand[] {
    const name = this.group.monitorName;
    const { host, port } = publicAddress(primary);
    const settings = this.#settings();
    return [
      ["SENTINEL", "MONITOR", name, host, port, settings.quorum],
      ["SENTINEL", "SET", name, ...this.#login(), ...Object.entries(settings).flat()],
    ];
  }

  #update({ primary = {}, link }: View): ValkeyCommand[] {
    const changes = Object.entries(this.#settings())
      .filter(([key, value]) => primary[key] !== value)
      .flat();
    // A password cannot be read back. A Sentinel with the wrong one misses a primary that is up.
    if (hasFlag(primary, "s_down") && !link.sent.has(this.password)) {
      link.sent.add(this.password);
      changes.push(...this.#login());
    }
    return changes.length > 0 ? [["SENTINEL", "SET", this.group.monitorName, ...changes]] : [];
  }

  #login(): string[] {
    return ["auth-user", SENTINEL, "auth-pass", this.password];
  }

  #settings() {
    const { downAfter, failoverTimeout, parallelSyncs, quorum } = this.instance.spec.monitor;
    const milliseconds = (text: string): string =>
      String(Math.max(1000, Math.round(durationMs(text))));
    return {
      quorum: String(quorum ?? Math.floor(this.group.addresses.length / 2) + 1),
      "down-after-milliseconds": milliseconds(downAfter),
      "failover-timeout": milliseconds(failoverTimeout),
      "parallel-syncs": String(parallelSyncs),
    };
  }

  async #read(link: ServerLink, connection: Connection): Promise<View> {
    const commands = ["MASTER", "REPLICAS", "SENTINELS"].map(
      (what): ValkeyCommand => ["SENTINEL", what, this.group.monitorName],
    );
    const [primary, replicas, peers] = await connection.send(commands, { timeoutMs: OBSERVE_MS });
    if (!(primary instanceof CommandError))
      return {
        link,
        connection,
        primary: parseRecords([primary])[0],
        replicas: parseRecords(replicas),
        peers: parseRecords(peers),
      };
    if (!primary.message.includes("No such master")) throw primary;
    return { link, connection, primary: undefined, replicas: [], peers: [] };
  }

  /** One Sentinel's failure does not keep the change from the others. */
  async #each(commandsFor: (view: View) => ValkeyCommand[]): Promise<void> {
    await Promise.all(
      this.#views.map(async (view) => {
        const commands = commandsFor(view);
        if (commands.length === 0) return;
        this.#isChanged = true;
        this.instance.guard();
        await view.connection.all(commands).catch((error: unknown) => {
          this.#silence ??= `A Sentinel did not take a change: ${messageOf(error)}.`;
          this.instance.pass.log.info(
            { problem: messageOf(error) },
            "A Sentinel did not take a change",
          );
        });
      }),
    );
  }
}
