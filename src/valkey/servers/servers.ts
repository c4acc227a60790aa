// Talks to the very server processes that one pass has seen.

import type { Address } from "../../lib/address.ts";
import type { SystemPasswords } from "../config/credentials.ts";
import { OPERATOR } from "../config/credentials.ts";
import type { Mode } from "../instance/layout.ts";
import type { Connection, ServerAddress, ValkeyCommand } from "../protocol/connection.ts";
import type { TlsMaterial } from "../tls/material.ts";
import { clientTls } from "../tls/material.ts";
import type { ServerLink } from "./links.ts";
import type { Replies } from "./member.ts";

export const OBSERVE_MS = 1500;

export class Servers {
  readonly #seen = new Map<string, { connection: Connection; link: ServerLink }>();

  constructor(
    readonly login: { readonly passwords: SystemPasswords; readonly tls: TlsMaterial | undefined },
    /** Throws unless this replica may still change a server. */
    readonly guard: () => void,
  ) {}

  /** As davit's own user, unless another is given. */
  addressOf(
    at: Address,
    username = OPERATOR,
    password = this.login.passwords.operator,
  ): ServerAddress {
    const { tls } = this.login;
    return { ...at, username, password, tls: tls && clientTls(tls) };
  }

  async read(pod: string, at: Address, link: ServerLink, mode: Mode): Promise<Replies> {
    const { connection, replies } = await link.observe(this.addressOf(at), async (connection) => ({
      connection,
      replies: await readReplies(connection, mode),
    }));
    this.#seen.set(pod, { connection, link });
    return replies;
  }

  connection(pod: string): Connection {
    const connection = this.#seen.get(pod)?.connection;
    if (!connection) throw new Error(`${pod} did not answer`);
    return connection;
  }

  /** Only a new connection shows which certificate a server has now. */
  reconnectNextPass(pod: string): void {
    this.#seen.get(pod)?.link.expire();
  }

  /** Throws at the first command that is refused. */
  change(pod: string, ...commands: ValkeyCommand[]): Promise<unknown[]> {
    this.guard();
    return this.connection(pod).all(commands);
  }

  /** Gives a `CommandError` for each command that was refused. */
  tryChange(pod: string, ...commands: ValkeyCommand[]): Promise<unknown[]> {
    this.guard();
    return this.connection(pod).send(commands);
  }
}

async function readReplies(connection: Connection, mode: Mode): Promise<Replies> {
  const options = { timeoutMs: OBSERVE_MS };
  const commands: ValkeyCommand[] = [["INFO"], ["ACL", "LIST"]];
  if (mode === "cluster") commands.push(["CLUSTER", "NODES"], ["CLUSTER", "INFO"]);
  const [info, acl, nodes, state] = await connection.all(commands, options);
  const replies = { info, acl, nodes, state, fingerprint: connection.fingerprint };
  if (nodes === undefined || !/valkey_version:(9|\d\d)\./.test(String(info))) return replies;
  return {
    ...replies,
    migrations: await connection.call(["CLUSTER", "GETSLOTMIGRATIONS"], options),
  };
}
