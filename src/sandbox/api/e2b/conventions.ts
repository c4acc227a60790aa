// How E2B's API names things and pages its lists.

/** The SDK gives up on a request after 60 s, and should hear why before that. */
export const MAX_WAIT_MS = 55_000;

/** E2B's own document describes these routes, so ours leaves them out. */
export const hidden = { hide: true, responses: { 200: { description: "Success" } } } as const;

/** The only tag that a snapshot has. */
export const TAG = ":default";

/** `namespace/name` is how the admin key reaches beyond `default`. */
export function splitName(text: string): { name: string; namespace: string | undefined } {
  const [name = "", namespace] = text.split(/\/(.*)/s, 2).reverse();
  return { name, namespace };
}

/** `[namespace/]name[:tag]`. */
export function parseTemplateRef(text: string): { name: string; namespace?: string; tag?: string } {
  const { name: tagged, namespace } = splitName(text);
  const [name = "", tag] = tagged.split(/:(.*)/s, 2);
  return { name, ...(namespace !== undefined && { namespace }), ...(tag !== undefined && { tag }) };
}

export function withoutTag(name: string): string {
  return name.endsWith(TAG) ? name.slice(0, -TAG.length) : name;
}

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
