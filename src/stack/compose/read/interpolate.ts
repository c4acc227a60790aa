// `$NAME` and `${NAME:-default}`, as the Compose Specification defines them.
import { isMap } from "../../../workloads/spec/check.ts";
import type { Place } from "../findings.ts";

export type Variables = ReadonlyMap<string, string>;

export interface Listener {
  noteVariable(name: string): void;
  note(message: string): void;
  refuse(message: string): void;
}

const REFERENCE = /\$(?:(\$)|([A-Za-z_]\w*)|\{(?:([A-Za-z_]\w*)(\}|:?[-+?]))?)/g;
const MAX_NESTING = 16;
/** Variables made of variables double with each line. */
const MAX_LENGTH = 4 * 1024 * 1024;

export function interpolate(
  text: string,
  variables: Variables,
  listener: Listener,
  depth = 0,
): string {
  const pattern = new RegExp(REFERENCE);
  let result = "";
  let done = 0;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    const [, dollar, bare, braced, operator = "}"] = match;
    const name = bare ?? braced;
    const start = pattern.lastIndex;
    const end = operator === "}" ? start - 1 : closingBrace(text, start);
    if ((!dollar && !name) || end < 0 || depth > MAX_NESTING) {
      listener.refuse("has a malformed variable; write $$ for a plain $");
      return text;
    }
    const word = () => interpolate(text.slice(start, end), variables, listener, depth + 1);
    result += text.slice(done, match.index);
    result += name ? substitute(name, variables.get(name), { operator, word, listener }) : "$";
    done = pattern.lastIndex = end + 1;
    if (result.length > MAX_LENGTH) {
      listener.refuse("grows beyond the limit of 4 MiB");
      return "";
    }
  }
  return result + text.slice(done);
}

function closingBrace(text: string, start: number): number {
  let open = 1;
  for (let i = start; i < text.length; i++) {
    if (text[i] === "{") open++;
    if (text[i] === "}" && --open === 0) return i;
  }
  return -1;
}

function substitute(
  name: string,
  value: string | undefined,
  { operator, word, listener }: { operator: string; word(): string; listener: Listener },
): string {
  listener.noteVariable(name);
  const isSet = operator.startsWith(":") ? Boolean(value) : value !== undefined;
  if (operator.endsWith("+")) return isSet ? word() : "";
  if (isSet) return value ?? "";
  if (operator.endsWith("-")) return word();
  if (operator.endsWith("?"))
    listener.refuse(`needs the variable ${name}: ${word() || "set it, or add it to .env"}`);
  else listener.note(`the variable ${name} is not set, and counts as empty`);
  return "";
}

/** Every text in a document, but not its keys. */
export function interpolateAll(value: unknown, variables: Variables, place: Place): unknown {
  if (typeof value === "string") return interpolate(value, variables, place);
  if (Array.isArray(value)) return value.map((it, i) => interpolateAll(it, variables, place.at(i)));
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, it]) => [key, interpolateAll(it, variables, place.at(key))]),
  );
}
