/** A token is a position in the order, and no offset, so that pages hold while items come and go. */
export function pageOf<T extends { createdAt: number; id: string }>(
  newestFirst: readonly T[],
  {
    order,
    limit,
    nextToken,
  }: { order?: "asc" | "desc"; limit: number; nextToken?: string | undefined },
): { items: T[]; next: string | undefined } {
  const cursorOf = ({ createdAt, id }: T) => `${String(createdAt).padStart(16, "0")}-${id}`;
  const rest = (order === "asc" ? newestFirst.toReversed() : newestFirst).filter(
    (it) => !nextToken || (order === "asc" ? cursorOf(it) > nextToken : cursorOf(it) < nextToken),
  );
  const last = rest.length > limit ? rest[limit - 1] : undefined;
  return { items: rest.slice(0, limit), next: last && cursorOf(last) };
}
