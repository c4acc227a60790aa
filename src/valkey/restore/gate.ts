// An instance's own part in a restore: whether it may begin, and who may log in meanwhile.
//
// Clients are locked out first, and only then is the instance seen to be empty and the phase set to
// Loading. So all that it holds in that phase came from the restore, which may therefore wipe it and
// start again. davit's user has the right to write keys in that phase alone.

import { type Health, reconciling, stalled } from "../../runtime/controller/conditions.ts";
import type { BackupSpec, BackupStatus, RestoreStatus } from "../backup/fields.ts";
import { type AclAccount, OPERATOR } from "../config/credentials.ts";
import { isLive, type Member } from "../servers/member.ts";

const LOADER_RULES = "+restore +mset +select +flushall +function|load +function|flush ~*".split(
  " ",
);
const LOCKED_RULES = ["-@all"];

interface Restorable {
  readonly spec: BackupSpec;
  readonly status?: Partial<BackupStatus>;
}

export function isRestoring({ spec, status }: Restorable): boolean {
  return spec.restoreFrom !== undefined && (status?.restore?.phase ?? "Loading") === "Loading";
}

/** The accounts as the servers are to have them now. */
export function gated(object: Restorable, accounts: readonly AclAccount[]): readonly AclAccount[] {
  if (!isRestoring(object)) return accounts;
  return accounts.map((account) => {
    const { username, rules } = account;
    if (!username.startsWith("davit-")) return { ...account, rules: LOCKED_RULES };
    const mayLoad = username === OPERATOR && object.status?.restore;
    return mayLoad ? { ...account, rules: [...rules, ...LOADER_RULES] } : account;
  });
}

export function isLocked({ server }: Member): boolean {
  return server?.users.find(({ name }) => name === "default")?.rules.includes("-@all") ?? false;
}

export function mayLoad(member: Member): boolean {
  const operator = member.server?.users.find(({ name }) => name === OPERATOR);
  return isLocked(member) && (operator?.rules.includes("+flushall") ?? false);
}

/** What to store as `status.restore`, before the accounts are applied. */
export function nextRestoreStatus(
  { spec, status }: Restorable,
  members: readonly Member[],
  planned: Health,
): RestoreStatus | undefined {
  const { restore } = status ?? {};
  const backup = spec.restoreFrom?.backup;
  if (!backup) return undefined;
  if (restore?.phase === "Loading" && restore.backup !== backup)
    return { backup, phase: "Loading" };
  if (restore) return restore;
  if (members.filter(isLive).some(({ server }) => server.keys + server.libraries > 0))
    return { backup, phase: "Refused" };
  // A server that is silent may have data on its volume.
  const isEmpty = planned.state === "ready" && members.every(isLocked);
  return isEmpty ? { backup, phase: "Loading" } : undefined;
}

/** Why the instance is not Ready, as far as `restoreFrom` goes. */
export function restoreProblem({ spec, status }: Restorable): Health | undefined {
  const { restore } = status ?? {};
  const backup = spec.restoreFrom?.backup;
  if (!backup || (restore?.phase === "Complete" && restore.backup === backup)) return undefined;
  if (restore && restore.phase !== "Loading") {
    const message = `${backup} is not loaded, since a restore never overwrites data. Remove spec.restoreFrom, and restore into a new instance.`;
    return stalled("NotEmpty", message);
  }
  const share = restore?.size
    ? ` ${Math.floor((100 * (restore.bytes ?? 0)) / restore.size)}% is in.`
    : "";
  return restore?.problem ?? reconciling("Restoring", `Loading ${backup}.${share}`);
}
