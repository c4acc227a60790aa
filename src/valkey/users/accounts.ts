// Turns an instance's ValkeyUsers into accounts. One that is refused keeps what it last had.

import { sha256 } from "../../lib/digest.ts";
import { formatProblems } from "../../lib/validation.ts";
import { type Health, ready, reconciling, stalled } from "../../runtime/controller/conditions.ts";
import { Stall } from "../../runtime/controller/outcomes.ts";
import { validateSpec } from "../../runtime/kinds/kind.ts";
import { type ClientEndpoint, connectionValues } from "../config/connection-secret.ts";
import type { AclAccount } from "../config/credentials.ts";
import { CommandError } from "../protocol/connection.ts";
import { compareVersions } from "../protocol/info.ts";
import { isLive, type Member } from "../servers/member.ts";
import type { Snapshot } from "../servers/observe.ts";
import type { Servers } from "../servers/servers.ts";
import { type ValkeyUser, ValkeyUsers } from "./kind.ts";
import type { UserReport } from "./reports.ts";
import { aclRules } from "./rules.ts";

const MAX_USERS = 100;
/** Keeps the Secret that holds them all well under its limit. */
const MAX_RULE_BYTES = 128 * 1024;
const TRIAL_USER = "davit-trial";

/** What a cluster client needs in order to find its keys. The user's own rules come after. */
const CLUSTER_CLIENT = [
  "+cluster|slots",
  "+cluster|shards",
  "+cluster|nodes",
  "+cluster|info",
  "+asking",
  "+readonly",
];

interface Resolved {
  readonly user: ValkeyUser;
  readonly account: AclAccount | undefined;
  readonly password?: string | undefined;
  readonly problem?: Health;
}

export async function resolveUsers(snapshot: Snapshot, stored: readonly AclAccount[]) {
  const {
    instance: { caches, id, guard },
    members,
  } = snapshot;
  const storedFor = ({ metadata }: ValkeyUser) => stored.find(({ from }) => from === metadata.name);
  // Whoever has a name keeps it.
  const order = (user: ValkeyUser): string =>
    `${storedFor(user) ? 0 : 1} ${user.metadata.creationTimestamp} ${user.metadata.name}`;
  const users = caches.usersOf(id).sort((a, b) => (order(a) < order(b) ? -1 : 1));
  const accounts = new Map(
    users.map((user) => [user, user.metadata.deletionTimestamp ? undefined : storedFor(user)]),
  );
  const resolved: Resolved[] = [];
  for (const user of users) {
    const previous = accounts.get(user);
    const others = [...accounts].flatMap(([other, account]) =>
      other !== user && account ? [account] : [],
    );
    const result = await resolveUser(snapshot, { user, previous, others }).catch(
      (error: unknown): Resolved => {
        guard();
        const problem =
          error instanceof Stall
            ? stalled(error.reason, error.message)
            : reconciling("Retrying", "The rules could not be checked yet.");
        return { user, account: previous, problem };
      },
    );
    accounts.set(user, result.account);
    resolved.push(result);
  }

  const report = (
    endpoint: ClientEndpoint,
    isEverywhere: (account: AclAccount) => boolean,
  ): void => {
    const reportOf = ({ user, account, password, problem }: Resolved): UserReport => {
      const { generation, deletionTimestamp } = user.metadata;
      const waiting = {
        generation,
        health: problem ?? reconciling("Applying", "Waiting for every server to have the change."),
      };
      const isWanted = (name: string) =>
        name.startsWith("davit-") ||
        name === "default" ||
        resolved.some((it) => it.account?.username === name);
      if (deletionTimestamp)
        return {
          ...waiting,
          isRemoved: members.every(({ server, running }) =>
            server ? server.users.every(({ name }) => isWanted(name)) : !running,
          ),
        };
      if (problem || !account || !password || !isEverywhere(account)) return waiting;
      const connection = connectionValues(endpoint, account.username, password);
      return { generation, health: ready("The user is on every server."), connection };
    };
    caches.userReports.set(id, new Map(resolved.map((it) => [it.user.metadata.uid, reportOf(it)])));
  };
  const wanted = resolved.flatMap(({ account }) => account ?? []);
  return { accounts: wanted.sort((a, b) => (a.username < b.username ? -1 : 1)), report };
}

async function resolveUser(
  { instance, servers, members }: Snapshot,
  {
    user,
    previous,
    others,
  }: { user: ValkeyUser; previous: AclAccount | undefined; others: AclAccount[] },
): Promise<Resolved> {
  if (user.metadata.deletionTimestamp || user.spec.paused) return { user, account: previous };
  const spec = validateSpec(ValkeyUsers, user);
  if (!spec.ok) throw new Stall("InvalidSpec", formatProblems(spec.problems));
  const { username, passwordSecrets } = spec.value;
  const rules = [
    ...(instance.mode === "cluster" ? CLUSTER_CLIENT : []),
    ...aclRules(spec.value.rules),
  ];
  const rival = others.find((other) => other.username === username);
  if (rival)
    throw new Stall(
      "UsernameTaken",
      `The ValkeyUser ${rival.from} has this username. Choose another.`,
    );
  const size = JSON.stringify([rules, others.map((other) => other.rules)]).length;
  if (others.length >= MAX_USERS || size > MAX_RULE_BYTES)
    throw new Stall(
      "TooManyUsers",
      `An instance has at most ${MAX_USERS} users, with ${MAX_RULE_BYTES / 1024} KiB of rules.`,
    );
  const passwords = await Promise.all(passwordSecrets.map((name) => instance.password(name)));
  if (!Bun.deepEquals(rules, previous?.rules) && !(await tryRules(servers, members, rules)))
    return {
      user,
      account: previous,
      problem: reconciling("WaitingForInstance", "Waiting for a server to check the rules."),
    };
  const hashes = [...new Set(passwords.map(sha256))].sort();
  return {
    user,
    account: { username, rules, hashes, from: user.metadata.name },
    password: passwords.at(-1),
  };
}

/** A bad rule in the files would stop every server from starting, so the oldest one tries it first. */
async function tryRules(
  servers: Servers,
  members: readonly Member[],
  rules: string[],
): Promise<boolean> {
  const [oldest] = members
    .filter(isLive)
    .sort((a, b) => compareVersions(a.server.version, b.server.version));
  if (!oldest) return false;
  const [reply] = await servers.tryChange(
    oldest.pod,
    ["ACL", "SETUSER", TRIAL_USER, "reset", ...rules],
    ["ACL", "DELUSER", TRIAL_USER],
  );
  if (reply instanceof CommandError)
    throw new Stall("InvalidRules", `The server refused spec.rules: ${reply.message}`);
  return true;
}
