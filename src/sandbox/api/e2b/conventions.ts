// How E2B's API names things.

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
