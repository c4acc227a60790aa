import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { type Account, Accounts } from "./accounts.ts";
import type { InitRequest } from "./contract.ts";
import type { Watcher } from "./files/watcher.ts";
import { History } from "./history.ts";
import { LIMITS } from "./limits.ts";
import { LoopbackPorts } from "./ports/loopback.ts";
import type { Children } from "./processes/children.ts";
import type { Command } from "./processes/command.ts";
import { Failure, tooLarge } from "./protocol/failure.ts";

const START_DIRECTORY = process.cwd();

export interface Settings extends Omit<InitRequest, "restored" | "building" | "volumes"> {
  /** A template's: what starts with each of its sandboxes, and what tells that it serves. */
  readonly startCommand?: string;
  readonly readyCommand?: string;
}

/** One sandbox, from `/init` to `/reset`: all that must be forgotten in between is here. */
export class Session {
  readonly commands = new Set<Command>();
  readonly watchers = new Map<string, Watcher>();
  /** Commands whose end no client saw, oldest first. */
  readonly unseen = new Set<Command>();
  readonly loopback = new LoopbackPorts();
  /** Settles once the template's server is ready, if it has one. */
  starting: Promise<void> | undefined;
  readonly #life = new AbortController();
  history = new History(this.#life.signal);
  #frozen: PromiseWithResolvers<void> | undefined;

  constructor(
    /** A template's build changes them, step by step. */
    public settings: Settings,
    readonly children: Children,
  ) {}

  /** For one that was begun before its Pod was claimed. */
  handOver(settings: Settings): void {
    this.settings = settings;
    this.history.stop();
    this.history = new History(this.#life.signal);
  }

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
    // The SDKs know a sandbox's end by this code and these words.
    const reason = new Failure("unavailable", "The sandbox was not found: it has ended");
    this.loopback.stop();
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

  /** The container's HOME is meant for the container's user. */
  get home(): string {
    return (!this.otherUser && process.env.HOME) || this.account.home;
  }

  resolve(path: string): string {
    if (Buffer.byteLength(path) > LIMITS.pathBytes) throw tooLarge("the path", LIMITS.pathBytes);
    if (path.includes("\0")) throw new Failure("invalid_argument", "a path cannot hold a NUL");
    const { home } = this;
    const expand = (text: string) => text.replace(/^~(?=\/|$)/, () => home);
    // A container with no working directory of its own starts in /.
    const base = START_DIRECTORY === "/" && existsSync(home) ? home : START_DIRECTORY;
    return resolve(base, expand(this.session.settings.defaultWorkdir ?? ""), expand(path));
  }
}
