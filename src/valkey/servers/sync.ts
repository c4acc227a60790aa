// Brings a running server's users and settings up to date, and notes the result in its tags.

import { type AclAccount, aclArguments } from "../config/credentials.ts";
import { accountTag } from "../config/files.ts";
import { type Settings, settingTag } from "../config/settings.ts";
import { CommandError, type ValkeyCommand } from "../protocol/connection.ts";
import { type LiveMember, type Server, STATE_USER, tagValues } from "./member.ts";
import type { Servers } from "./servers.ts";

export interface Wanted {
  readonly accounts: readonly AclAccount[];
  readonly settings: Settings;
  /** What to set a key to when it is no longer wanted. For any other key that takes a restart. */
  readonly defaults: Settings;
}

export interface Synced {
  readonly changed: boolean;
  /** One sentence for each key or user that the server would not take. */
  readonly refusals: readonly string[];
}

export function hasAccount({ tags, users }: Server, account: AclAccount): boolean {
  const rules = users.find(({ name }) => name === account.username)?.rules ?? [];
  const hashes = rules.filter((rule) => rule.startsWith("#")).map((rule) => rule.slice(1));
  return (
    tags.includes(accountTag(account)) &&
    rules.includes("on") &&
    Bun.deepEquals(hashes.sort(), account.hashes.toSorted())
  );
}

export async function syncServer(
  servers: Servers,
  member: LiveMember,
  wanted: Wanted,
): Promise<Synced> {
  const { pod, server } = member;
  const sync = new Sync(servers, member);
  await sync.accounts(wanted.accounts);
  await sync.settings(wanted);
  if (!Bun.deepEquals(sync.tags, new Set(server.tags))) {
    const patterns = [...sync.tags].map((tag) => `~${tag}`);
    await servers.change(pod, ["ACL", "SETUSER", STATE_USER, "reset", ...patterns]);
    sync.changed = true;
  }
  return sync;
}

class Sync implements Synced {
  changed = false;
  readonly refusals: string[] = [];
  readonly tags: Set<string>;

  constructor(
    readonly servers: Servers,
    readonly member: LiveMember,
  ) {
    this.tags = new Set(member.server.tags.filter((tag) => !/^(user|restart|rejected):/.test(tag)));
  }

  async accounts(accounts: readonly AclAccount[]): Promise<void> {
    const { server } = this.member;
    for (const account of accounts) {
      const refusal = hasAccount(server, account)
        ? undefined
        : await this.#send(["ACL", "SETUSER", account.username, ...aclArguments(account)]);
      if (refusal) this.refusals.push(`The user ${account.username} was refused: ${refusal}`);
      else this.tags.add(accountTag(account));
    }
    // This also closes their connections.
    for (const { name } of server.users) {
      if (!accounts.some(({ username }) => username === name))
        await this.#send(["ACL", "DELUSER", name]);
    }
  }

  async settings({ settings, defaults }: Wanted): Promise<void> {
    for (const [key, value] of Object.entries(settings)) await this.#set(key, value);
    for (const tag of tagValues(this.member.server, "config")) {
      const [key = ""] = tag.split(":");
      if (Object.hasOwn(settings, key)) continue;
      const value = Object.hasOwn(defaults, key) ? defaults[key] : undefined;
      if (value === undefined || (await this.#send(["CONFIG", "SET", key, value])))
        this.tags.add(`restart:${key}`);
      else this.tags.delete(`config:${tag}`);
    }
  }

  async #set(key: string, value: string): Promise<void> {
    const { pod, server } = this.member;
    const tag = settingTag(key, value);
    if (this.tags.has(`config:${tag}`)) return;
    if (server.tags.includes(`restart:${tag}`)) return void this.tags.add(`restart:${tag}`);
    const refusal = await this.#send(["CONFIG", "SET", key, value]);
    const needsRestart = refusal !== undefined && /can't set (immutable|protected)/.test(refusal);
    const read = () =>
      this.servers.connection(pod).call(["CONFIG", "GET", key]) as Promise<string[]>;
    if (!refusal || (needsRestart && (await read())[1] === value)) {
      for (const old of this.tags) if (old.startsWith(`config:${key}:`)) this.tags.delete(old);
      this.tags.add(`config:${tag}`);
    } else if (server.tags.includes(`rejected:${tag}`) && needsRestart) {
      this.tags.add(`rejected:${tag}`);
      this.refusals.push(`spec.config.${key} has a value that the server does not start with.`);
    } else if (needsRestart && !key.includes(".")) this.tags.add(`restart:${tag}`);
    else this.refusals.push(`spec.config.${key} was refused: ${refusal}`);
  }

  /** Gives the server's words if it refuses. */
  async #send(command: ValkeyCommand): Promise<string | undefined> {
    const [reply] = await this.servers.tryChange(this.member.pod, command);
    if (reply instanceof CommandError) return reply.message;
    this.changed = true;
    return undefined;
  }
}
