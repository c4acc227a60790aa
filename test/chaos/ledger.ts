// A client that writes every type without pause, and remembers each write that was acknowledged.

import { parseAddress } from "../../src/lib/address.ts";
import {
  CommandError,
  Connection,
  type ServerAddress,
  type ValkeyCommand,
} from "../../src/valkey/protocol/connection.ts";
import { eventually } from "../support/eventually.ts";

export const PREFIX = "chaos:";
export const LIBRARY = `#!lua name=chaos
redis.register_function("note", function(keys, args) return redis.call("SADD", keys[1], args[1]) end)`;

/** By type: how to add a mark to a key, and how to read all of its marks. */
const TYPES: Record<string, (key: string, mark: string) => [ValkeyCommand, ValkeyCommand]> = {
  string: (key, mark) => [
    ["APPEND", key, `${mark},`],
    ["GET", key],
  ],
  list: (key, mark) => [
    ["RPUSH", key, mark],
    ["LRANGE", key, 0, -1],
  ],
  set: (key, mark) => [
    ["SADD", key, mark],
    ["SMEMBERS", key],
  ],
  hash: (key, mark) => [
    ["HSET", key, mark, 1],
    ["HKEYS", key],
  ],
  zset: (key, mark) => [
    ["ZADD", key, 1, mark],
    ["ZRANGE", key, 0, -1],
  ],
  stream: (key, mark) => [
    ["XADD", key, "*", mark, 1],
    ["XRANGE", key, "-", "+"],
  ],
  function: (key, mark) => [
    ["FCALL", "note", 1, key, mark],
    ["SMEMBERS", key],
  ],
};
/** Any other refusal, such as that of a function which a shard lacks, fails the run. */
const PASSING = /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|READONLY|LOADING|UNBLOCKED) /;
const REDIRECTS = 4;
const PAUSE_MS = 10;

async function isReplica(server: Connection): Promise<boolean> {
  return ((await server.call(["ROLE"])) as unknown[])[0] !== "master";
}

/** It is no library's, since none follows a cluster's redirects in several databases. */
class Client {
  readonly #open = new Map<string, Connection>();

  constructor(
    readonly service: ServerAddress,
    readonly database: number,
  ) {}

  async call(command: ValkeyCommand): Promise<unknown> {
    let [address, before]: [ServerAddress, ValkeyCommand[]] = [this.service, []];
    try {
      for (let left = REDIRECTS; ; left--) {
        const server = await this.#connect(address);
        const reply = (await server.send([...before, command])).at(-1);
        if (!(reply instanceof CommandError)) return reply;
        // A primary that crashed is back as an empty replica before it has left the Service.
        if (reply.message.includes("Function not found") && (await isReplica(server)))
          throw new CommandError("READONLY an empty replica");
        const [, kind, to] = /^(MOVED|ASK) \d+ (.+)/.exec(reply.message) ?? [];
        if (!to || left === 0) throw reply;
        address = { ...this.service, ...parseAddress(to) };
        before = kind === "ASK" ? [["ASKING"]] : [];
      }
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    for (const connection of this.#open.values()) connection.close();
    this.#open.clear();
  }

  async #connect(address: ServerAddress): Promise<Connection> {
    const known = this.#open.get(address.host);
    if (known) return known;
    const connection = await Connection.open(address);
    this.#open.set(address.host, connection);
    await connection.call(["SELECT", this.database]);
    return connection;
  }
}

export class Ledger {
  acknowledged = 0;
  #fault: Error | undefined;
  #isStopped = false;
  readonly #keys = new Map<string, { read: ValkeyCommand; marks: Set<string> }>();
  readonly #writing: Promise<void>;

  /** Each hash tag gets a key of each type. */
  constructor(
    readonly service: ServerAddress,
    readonly database: number,
    tags: readonly string[],
  ) {
    this.#writing = this.#write(tags);
  }

  /** The acknowledged writes that cannot be read now. Each is reported once. */
  async lost(): Promise<string[]> {
    const goal = this.acknowledged + 20;
    await eventually(() => this.#fault ?? this.acknowledged >= goal, { timeoutMs: 120_000 });
    if (this.#fault) throw this.#fault;
    const client = new Client(this.service, this.database);
    const lost: string[] = [];
    for (const [key, { read, marks }] of [...this.#keys]) {
      const expected = [...marks];
      const found = await eventually(
        async () => new Set(String(await client.call(read)).split(",")),
      );
      for (const mark of expected.filter((it) => !found.has(it))) {
        marks.delete(mark);
        lost.push(`${mark} of ${key} in database ${this.database}`);
      }
    }
    client.close();
    return lost;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isStopped = true;
    await this.#writing;
  }

  async #write(tags: readonly string[]): Promise<void> {
    const client = new Client(this.service, this.database);
    const turns = tags.flatMap((tag) =>
      Object.entries(TYPES).map(([type, commands]) => ({
        key: `${PREFIX}{${tag}}:${type}`,
        commands,
      })),
    );
    for (let count = 0; !this.#isStopped; count++, await Bun.sleep(PAUSE_MS)) {
      const { key, commands } = turns[count % turns.length] as (typeof turns)[number];
      // With the database in it, a write that lands in another cannot pass for that one's.
      const mark = `w${this.database}.${count}`;
      const [write, read] = commands(key, mark);
      try {
        await client.call(write);
        const entry = this.#keys.get(key) ?? { read, marks: new Set() };
        this.#keys.set(key, entry);
        entry.marks.add(mark);
        this.acknowledged++;
      } catch (error) {
        if (error instanceof CommandError && !PASSING.test(error.message)) this.#fault ??= error;
      }
    }
    client.close();
  }
}
