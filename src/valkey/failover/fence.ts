// Keeps a primary that was replaced while it was silent from acknowledging writes when it wakes.
//
// A second connection to the primary is held open, and logged in, while all is well. The order to
// step down is left in it before a successor is promoted. A server reads all of its connections
// before it replies on any, so its clients are disconnected ahead of their first reply.

import type { Instance } from "../instance/instance.ts";
import { CommandError, type Connection, type ValkeyCommand } from "../protocol/connection.ts";
import type { ServerLinks } from "../servers/links.ts";
import type { Member } from "../servers/member.ts";
import type { Snapshot } from "../servers/observe.ts";

const STEP_DOWN: ValkeyCommand[] = [
  // A replica of nobody, as the start script makes one.
  ["REPLICAOF", "127.0.0.1", 1],
  ["CLIENT", "KILL", "TYPE", "normal"],
];
const WAKE_MS = 24 * 3_600_000;
const WHILE_BUSY_MS = 20;

export class Fence {
  constructor(
    readonly snapshot: Snapshot,
    readonly links: ServerLinks,
  ) {}

  prepare(primary: Member): void {
    this.#use(primary, async () => undefined);
  }

  /** An order that is still on its way goes with the connection, once the server is a replica. */
  close(deposed: Member): void {
    const { instance } = this.snapshot;
    instance.guard();
    this.#use(deposed, (connection) => stepDown(instance, connection));
  }

  /** It does not wait: a server that cannot be reached must not hold up its successor. */
  #use({ uid = "", internal }: Member, work: (connection: Connection) => Promise<void>): void {
    const { instance, members, servers } = this.snapshot;
    const uids = members.flatMap((it) => it.uid ?? []);
    const link = this.links.keep(`${instance.id}/fence`, uids).get(uid);
    if (internal) link?.observe(servers.addressOf(internal), work).catch(() => undefined);
  }
}

async function stepDown({ context: { leader } }: Instance, connection: Connection): Promise<void> {
  for (; ; await leader.clock.sleep(WHILE_BUSY_MS, leader.signal)) {
    leader.assertLeading();
    const [reply] = await connection.send(STEP_DOWN, { timeoutMs: WAKE_MS });
    if (!(reply instanceof CommandError && reply.message.startsWith("BUSY"))) return;
  }
}
