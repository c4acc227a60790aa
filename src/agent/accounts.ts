import { readFileSync } from "node:fs";
import { Failure } from "./protocol/failure.ts";

export interface Account {
  readonly name: string;
  readonly uid: number;
  readonly gid: number;
  readonly home: string;
}

/** The user that E2B's own images have, and that its SDKs take for granted. */
const CUSTOMARY_USER = "user";

export function readOptional(path: string, encoding: BufferEncoding = "utf8"): string {
  try {
    return readFileSync(path, encoding);
  } catch {
    return "";
  }
}

/** The image's users and groups, from its files: its name service modules may not suit our libc. */
export class Accounts {
  readonly self: Account;
  readonly #users: Account[];
  readonly #groups: { name: string; gid: number; members: string[] }[];

  constructor(passwd: string, group: string, self: Omit<Account, "name">) {
    this.#users = rows(passwd)
      .filter((row) => isId(row[3]))
      .map(([name = "", , uid, gid, , home]) => ({
        name,
        uid: Number(uid),
        gid: Number(gid),
        home: home || "/",
      }));
    this.#groups = rows(group).map(([name = "", , gid, members = ""]) => ({
      name,
      gid: Number(gid),
      members: members.split(","),
    }));
    const unlisted = { ...self, name: self.uid === 0 ? "root" : String(self.uid) };
    this.self = this.#users.find(({ uid }) => uid === self.uid) ?? unlisted;
  }

  /** Read afresh each time, since a sandbox may add users. */
  static read(): Accounts {
    return new Accounts(readOptional("/etc/passwd"), readOptional("/etc/group"), {
      uid: process.getuid?.() ?? 0,
      gid: process.getgid?.() ?? 0,
      home: process.env.HOME || "/",
    });
  }

  /** The account to act as. An empty name asks for the sandbox's default. */
  choose(asked: string, sandboxDefault = ""): Account {
    const name = asked || sandboxDefault || CUSTOMARY_USER;
    if (name === this.self.name) return this.self;
    const account = this.#users.find((user) => user.name === name || String(user.uid) === name);
    if (account && (this.self.uid === 0 || account.uid === this.self.uid)) return account;
    if (name === CUSTOMARY_USER && !(asked && account)) return this.self;
    if (this.self.uid === 0) {
      throw new Failure("unauthenticated", `there is no user "${name}" in /etc/passwd`);
    }
    throw new Failure(
      "permission_denied",
      `cannot act as "${name}": the sandbox runs as "${this.self.name}", and only root can change user`,
    );
  }

  groupsOf({ name, gid }: Account): number[] {
    const joined = this.#groups.filter(({ members }) => members.includes(name));
    return [...new Set([gid, ...joined.map((group) => group.gid)])];
  }

  groupId(name: string): number {
    const gid = isId(name) ? Number(name) : this.#groups.find((group) => group.name === name)?.gid;
    if (gid === undefined)
      throw new Failure("invalid_argument", `there is no group "${name}" in /etc/group`);
    return gid;
  }

  userName(uid: number): string {
    if (uid === this.self.uid) return this.self.name;
    return this.#users.find((user) => user.uid === uid)?.name ?? String(uid);
  }

  groupName(gid: number): string {
    return this.#groups.find((group) => group.gid === gid)?.name ?? String(gid);
  }
}

function rows(text: string): string[][] {
  return text
    .split("\n")
    .map((line) => line.split(":"))
    .filter((row) => isId(row[2]));
}

function isId(field = ""): boolean {
  return /^\d{1,9}$/.test(field) || (/^\d{10}$/.test(field) && Number(field) < 2 ** 32 - 1);
}
