import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { type Account, Accounts } from "./accounts.ts";
import type { InitRequest } from "./contract.ts";
import type { Watcher } from "./files/watcher.ts";
import { LIMITS } from "./limits.ts";
import type { Children } from "./processes/children.ts";
import type { Command } from "./processes/command.ts";
import { Failure, tooLarge } from "./protocol/failure.ts";

/** One sandbox, from `/init` to `/reset`: all that must be forgotten in between is here. */
export class Session {
  readonly commands = new Set<Command>();
  readonly watchers = new Map<string, Watcher>();
  readonly #life = new AbortController();
  #frozen: PromiseWithResolvers<void> | undefined;

  constructor(
    readonly settings: InitRequest,
    readonly children: Children,
  ) {}

  get ended(): AbortSignal {
    return this.#life.signal;
  }

  /** Whatever starts a process or changes a file waits until this is undefined. */
  get frozen(): Promise<void> | undefined {
    return this.#frozen?.promise;
  }

  setFrozen(isFrozen: boolean): void {
    for (const command of this.commands) command.countTime(!isFrozen);
    this.#frozen?.resolve();
    this.#frozen = isFrozen ? Promise.withResolvers() : undefined;
  }

  /** Throws once the sandbox has ended, which it may have while a request's body was arriving. */
  caller(userName: string): RequestUser {
    this.ended.throwIfAborted();
    const accounts = Accounts.read();
    return new RequestUser(this, accounts, accounts.choose(userName, this.settings.defaultUser));
  }

  end(): void {
    const reason = new Failure("aborted", "the sandbox has ended");
    this.#life.abort(reason);
    this.setFrozen(false);
    for (const watcher of this.watchers.values()) watcher.close(reason);
    for (const command of this.commands) command.abandon(reason);
  }
}

/** The user on whose behalf one request is served. */
export class RequestUser {
  constructor(
    readonly session: Session,
    readonly accounts: Accounts,
    readonly account: Account,
  ) {}

  /** The account, unless it is the agent's own, for which nothing has to be switched or chowned. */
  get otherUser(): Account | undefined {
    return this.account.uid === this.accounts.self.uid ? undefined : this.account;
  }

  resolve(path: string): string {
    if (Buffer.byteLength(path) > LIMITS.pathBytes) throw tooLarge("the path", LIMITS.pathBytes);
    if (path.includes("\0")) throw new Failure("invalid_argument", "a path cannot hold a NUL");
    const { home } = this.account;
    const expand = (text: string) => text.replace(/^~(?=\/|$)/, () => home);
    const base = existsSync(home) ? home : ".";
    return resolve(base, expand(this.session.settings.defaultWorkdir ?? ""), expand(path));
  }
}
