// Label selectors in their text form.
import { BadInput } from "../errors.ts";
import type { Matcher } from "../model.ts";

const MAX_LENGTH = 4096;
const KEY = "[A-Za-z0-9][-\\w./]*";
const VALUE = /^([A-Za-z0-9][-\w.]*)?$/;
const EXISTS = new RegExp(`^(!?) ?(${KEY})$`);
const EQUALS = new RegExp(`^(${KEY}) ?(==|=|!=)(.*)$`);
const IN_SET = new RegExp(`^(${KEY}) (in|notin) ?\\((.+)\\)$`);

/** An empty selector matches everything. */
export function parseSelector(text: string): Matcher {
  if (text.length > MAX_LENGTH)
    throw new BadInput(`is longer than the limit of ${MAX_LENGTH} characters`);
  const compact = text.replace(/\s+/g, " ").trim();
  const terms = compact === "" ? [] : compact.split(/,(?![^()]*\))/).map(parseTerm);
  return (place) => terms.every((term) => term(place));
}

function parseTerm(text: string): Matcher {
  const term = text.trim();
  const [, not, name] = EXISTS.exec(term) ?? [];
  if (name) return ({ labels }) => Object.hasOwn(labels, name) === !not;
  const [, key, operator, list = ""] = EQUALS.exec(term) ?? IN_SET.exec(term) ?? [];
  const values = list.split(",").map((value) => value.trim());
  if (!key || !values.every((value) => VALUE.test(value)))
    throw new BadInput(`"${term}" is not a label selector such as env=prod or env in (a,b)`);
  const wanted = operator !== "!=" && operator !== "notin";
  return ({ labels }) => values.some((value) => labels[key] === value) === wanted;
}
