// Who may feed whom. A replica syncs from whatever answers at its primary's address, whatever its
// node id, so only a login keeps it from an empty successor or from another shard that got the IP.
import { type Account, replicationUser } from "../instance/credentials.ts";
import type { LiveMember, Member } from "../instance/member.ts";

/** False for an empty primary while another Pod of its shard may hold data from a predecessor. */
export function mayFeed({ pod, shard, server }: LiveMember, members: readonly Member[]): boolean {
  const myself = server.cluster?.myself;
  if (server.role !== "primary" || server.keys > 0 || myself?.slots.length) return true;
  const mayHoldData = ({ server: other }: Member): boolean =>
    !other || (other.keys > 0 && other.cluster?.myself.primaryId !== myself?.id);
  return !members.some(
    (member) => member.shard === shard && member.pod !== pod && mayHoldData(member),
  );
}

/** Every shard's user can bring slots to this node, and only that of its own can sync from it. */
export function withFeeding(
  accounts: readonly Account[],
  member: LiveMember,
  members: readonly Member[],
): readonly Account[] {
  if (!mayFeed(member, members)) return accounts;
  return accounts.map((account) =>
    account.username === replicationUser(member.shard)
      ? { ...account, rules: [...account.rules, "+psync", "+sync"] }
      : account,
  );
}
