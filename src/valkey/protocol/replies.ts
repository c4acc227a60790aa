// The replies that come as lists.

export type ReplyFields = Readonly<Record<string, string | undefined>>;

/** A list of flat key/value lists, as SENTINEL MASTERS and CLUSTER GETSLOTMIGRATIONS give. */
export function parseRecords(reply: unknown): ReplyFields[] {
  if (!Array.isArray(reply) || !reply.every(Array.isArray)) throw new Error("a reply is malformed");
  return reply.map((flat: unknown[]) =>
    Object.fromEntries(flat.flatMap((key, i) => (i % 2 ? [] : [[key, String(flat[i + 1])]]))),
  );
}

export interface AclUser {
  readonly name: string;
  readonly rules: readonly string[];
}

export function parseAclList(reply: unknown): AclUser[] {
  if (!Array.isArray(reply)) throw new Error("the ACL LIST reply is malformed");
  return reply.map((line) => {
    const [word, name, ...rules] = String(line).split(" ");
    if (word !== "user" || !name) throw new Error("the ACL LIST reply is malformed");
    return { name, rules };
  });
}
