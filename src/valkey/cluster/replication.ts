// Who may feed whom. A replica syncs from whatever answers at its primary's address, whatever its
// node id, so only a login keeps it from an empty successor or from another shard that got the IP.
import { type AclAccount, REPLICATION_PREFIX, replicationUser } from "../config/credentials.ts";
import { compareVersions } from "../protocol/info.ts";
import type { LiveMember, Member } from "../servers/member.ts";

const SYNC = ["+psync", "+sync"];
/** An atomic migration replays writes as the source shard's user. PFCOUNT writes its cached result. */
const IMPORT = "+cluster|syncslots +select +@write +pfcount ~* -flushall -flushdb -swapdb".split(
  " ",
);

/** False for an empty primary while another Pod of its shard may hold data from a predecessor. */
export function mayFeed({ pod, shard, server }: LiveMember, members: readonly Member[]): boolean {
  const myself = server.cluster?.myself;
  if (server.role !== "primary" || server.keys > 0 || myself?.slots.length) return true;
  // If this process has been allowed to feed before, whatever its shard holds came from it.
  const own = server.users.find(({ name }) => name === replicationUser(shard));
  if (own?.rules.includes("+psync")) return true;
  const mayHoldData = ({ server: other }: Member): boolean =>
    !other || (other.keys > 0 && other.cluster?.myself.primaryId !== myself?.id);
  return !members.some(
    (member) => member.shard === shard && member.pod !== pod && mayHoldData(member),
  );
}

/** Every shard's user can bring slots to this node, and only that of its own can sync from it. */
export function withFeeding(
  accounts: readonly AclAccount[],
  member: LiveMember,
  members: readonly Member[],
): readonly AclAccount[] {
  const forOwn = mayFeed(member, members) ? SYNC : [];
  const forOthers = compareVersions(member.server.version, "9.0") >= 0 ? IMPORT : [];
  return accounts.map((account) => {
    if (!account.username.startsWith(REPLICATION_PREFIX)) return account;
    const more = account.username === replicationUser(member.shard) ? forOwn : forOthers;
    return { ...account, rules: [...account.rules, ...more] };
  });
}
