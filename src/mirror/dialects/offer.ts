import { distance } from "fastest-levenshtein";
import { BadAnnotation } from "../errors.ts";
import type { Dialect, Offer } from "../model.ts";
import type { Marks } from "../objects.ts";

const MAX_SLIPS = 2;

/** Throws BadAnnotation, also for a misspelt key that narrows: passed over, it would spread a Secret. */
export function readOffer(dialect: Dialect, marks: Marks, kind: string): Offer {
  const { prefix, narrowingKeys = [] } = dialect;
  for (const key of Object.keys(marks.annotations).filter((it) => it.startsWith(prefix))) {
    const name = key.slice(prefix.length);
    const meant = narrowingKeys.find((it) => distance(it, name.toLowerCase()) <= MAX_SLIPS);
    if (meant && !narrowingKeys.includes(name))
      throw new BadAnnotation(key, `is not a known key; did you mean ${meant}?`);
  }
  return dialect.offerOf(marks, kind);
}
