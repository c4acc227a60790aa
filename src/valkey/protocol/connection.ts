// One connection to one server process. It never reconnects, so a command that was decided from
// what a process said cannot reach its successor.

import type { ConnectionOptions, TLSSocket } from "node:tls";
import { Redis, ReplyError } from "iovalkey";
import type { Address } from "../../lib/address.ts";
import { systemClock } from "../../lib/clock.ts";

export type ValkeyCommand = readonly [name: string, ...args: (string | number | Buffer)[]];

export interface ServerAddress extends Address {
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  readonly tls?: ConnectionOptions | undefined;
}

export interface SendOptions {
  readonly timeoutMs?: number;
  /** Keeps replies as bytes. Key names need it. */
  readonly binary?: boolean;
}

/** The server said no. It carries the server's words alone, and none of the command's. */
export class CommandError extends Error {}

const CONNECT_MS = 3000;
const COMMAND_MS = 5000;

export class Connection {
  readonly #client: Redis;
  #fault: string | undefined;

  private constructor({ host, port, tls }: ServerAddress) {
    this.#client = new Redis({
      host,
      port,
      tls,
      lazyConnect: true,
      connectTimeout: CONNECT_MS,
      retryStrategy: () => null,
      maxRetriesPerRequest: 0,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      disconnectTimeout: 0,
    });
    this.#client.on("error", (error: Error) => {
      this.#fault ??= error.message.startsWith("Protocol error")
        ? "its reply is garbled"
        : error.message;
      this.close();
    });
  }

  /** The library would go on as the default user after a failed login, so this logs in itself. */
  static async open(target: ServerAddress): Promise<Connection> {
    const connection = new Connection(target);
    const { username, password } = target;
    try {
      await connection.#within(CONNECT_MS, connection.#client.connect());
      if (password !== undefined)
        await connection.call(["AUTH", ...(username ? [username] : []), password]);
      return connection;
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  get isOpen(): boolean {
    return this.#fault === undefined && this.#client.status === "ready";
  }

  /** The SHA-256 fingerprint of the certificate that the server showed. */
  get fingerprint(): string | undefined {
    return (this.#client.stream as Partial<TLSSocket>).getPeerCertificate?.()?.fingerprint256;
  }

  /** Pipelines the commands. A refused one has a `CommandError` as its reply; other faults throw. */
  async send(commands: readonly ValkeyCommand[], options: SendOptions = {}): Promise<unknown[]> {
    const client = this.#client;
    const call = options.binary ? client.callBuffer : client.call;
    const replies = commands.map(([name, ...args]) =>
      call.call(client, name, ...args).catch((error: Error) => {
        if (error instanceof ReplyError) return new CommandError(error.message);
        throw error;
      }),
    );
    return this.#within(options.timeoutMs ?? COMMAND_MS, Promise.all(replies));
  }

  /** Like `send`, but throws the first refusal. */
  async all(commands: readonly ValkeyCommand[], options?: SendOptions): Promise<unknown[]> {
    const replies = await this.send(commands, options);
    const refusal = replies.find((reply) => reply instanceof CommandError);
    if (refusal) throw refusal;
    return replies;
  }

  async call(command: ValkeyCommand, options?: SendOptions): Promise<unknown> {
    return (await this.all([command], options))[0];
  }

  async isPrimary(): Promise<boolean> {
    return ((await this.call(["ROLE"])) as unknown[])[0] === "master";
  }

  close(): void {
    this.#fault ??= "the connection is closed";
    this.#client.disconnect();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  async #within<T>(ms: number, work: Promise<T>): Promise<T> {
    try {
      return await systemClock.within(ms, work, () =>
        Promise.reject(new Error("it did not answer in time")),
      );
    } catch (error) {
      this.#fault ??= (error as Error).message;
      this.close();
      throw new Error(this.#fault);
    }
  }
}
