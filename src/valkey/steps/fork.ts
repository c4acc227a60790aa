// Keeps the only copy of the data alive through the fork that feeds a new replica.
//
// Each page that is written to during a fork is copied, which can take a full server past its
// memory limit. So its writes wait. The pause is a short lease, which runs out if davit dies.

import type { Clock } from "../../lib/clock.ts";
import type { Connection } from "../protocol/connection.ts";
import { parseFields } from "../protocol/info.ts";
import type { Member } from "../servers/member.ts";
import type { Snapshot } from "../servers/observe.ts";
import { mayNotFork } from "./rollout.ts";
import { mebibytes } from "./room.ts";

const PAUSE = ["CLIENT", "PAUSE", 10_000, "WRITE"] as const;
const LOOK_EVERY_MS = 50;
const FORK_WITHIN_MS = 5000;

/** A cache is left to take writes: its policy says that its keys may go. */
export function isAtRiskInFork(primary: Member, durable: boolean): boolean {
  const { server } = primary;
  return !durable && server?.replicas.length === 0 && !server.evicts && mayNotFork(primary);
}

/** To be awaited just before a replica is pointed at the primary. The pause ends by itself. */
export async function holdWritesForSync(
  { instance, servers }: Snapshot,
  primary: Member,
): Promise<void> {
  if (!isAtRiskInFork(primary, instance.spec.storage !== undefined)) return;
  const { pod, server } = primary;
  const { leader } = instance.context;
  const [, info] = await servers.change(pod, PAUSE, ["INFO"]);
  const message = `${pod} has the only copy of ${mebibytes(server?.usedMemory ?? 0)} and no room for it twice, so writes wait while it feeds a replica.`;
  instance.warn("WritesPaused", message);
  const forks = parseFields(String(info)).get("total_forks");
  holdThroughFork(servers.connection(pod), forks, leader.clock).catch(() => undefined);
}

async function holdThroughFork(primary: Connection, forks: string | undefined, clock: Clock) {
  for (const until = clock.monotonic() + FORK_WITHIN_MS; ; await clock.sleep(LOOK_EVERY_MS)) {
    const info = String((await primary.all([PAUSE, ["INFO"]]))[1]);
    const fields = parseFields(info);
    // A replica that lacks little is fed with no fork.
    const isDone = fields.get("total_forks") !== forks || info.includes("state=online");
    const isForked = fields.get("rdb_bgsave_in_progress") === "1";
    if (!isForked && (isDone || clock.monotonic() > until)) break;
  }
  await primary.call(["CLIENT", "UNPAUSE"]);
}
