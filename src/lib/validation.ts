// What is wrong with a user's data, field by field.
import { distance } from "fastest-levenshtein";
import { z } from "zod";

export interface Problem {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

export type Validation<T> = { ok: true; value: T } | { ok: false; problems: Problem[] };

const PROTO = "__proto__";

// For every schema, so that Hono's validator words a problem as `validate` does.
z.config({ customError: wordIssue });

export function validate<T>(schema: z.ZodType<T>, input: unknown): Validation<T> {
  const result = schema.safeParse(input);
  if (result.success) return { ok: true, value: result.data };
  return { ok: false, problems: inOrderOf(input, result.error.issues.flatMap(problemsOfIssue)) };
}

/** Sorted as their fields stand in `input`, and so in its file. A missing field goes with its map. */
export function inOrderOf(input: unknown, problems: readonly Problem[]): Problem[] {
  const indexes = new Map<object, Map<string, number>>();
  const indexOf = (map: object) => new Map(Object.keys(map).map((key, i) => [key, i]));
  const placeOf = ({ path }: Problem): number[] => {
    let node = input;
    return path.map((key) => {
      const parent = node;
      if (typeof parent !== "object" || parent === null) return -1;
      node = (parent as Record<PropertyKey, unknown>)[key];
      if (typeof key === "number") return key;
      return indexes.getOrInsertComputed(parent, indexOf).get(String(key)) ?? -1;
    });
  };
  const compare = (a: number[], b: number[]): number => {
    const i = a.findIndex((index, at) => index !== b[at]);
    return i < 0 ? a.length - b.length : (a[i] ?? 0) - (b[i] ?? -2);
  };
  return problems
    .map((problem) => ({ problem, place: placeOf(problem) }))
    .sort((a, b) => compare(a.place, b.place))
    .map(({ problem }) => problem);
}

/** `spec.ports[0].name`, with a key that is not a plain word in quotes. */
export function formatPath(path: readonly PropertyKey[]): string {
  const steps = path.map((key) => {
    if (typeof key === "number") return `[${key}]`;
    return /^[\w-]+$/.test(String(key)) ? `.${String(key)}` : `[${JSON.stringify(key)}]`;
  });
  return steps.join("").replace(/^\./, "");
}

export function formatProblems(problems: readonly Problem[]): string {
  return problems
    .map(({ path, message }) => (path.length > 0 ? `${formatPath(path)}: ${message}` : message))
    .join("; ");
}

/** The candidate that the fewest edits lead to. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const typed = word.slice(0, 64).toLowerCase();
  const edits = candidates.map((candidate) => distance(typed, candidate.toLowerCase()));
  return candidates[edits.indexOf(Math.min(...edits))];
}

/** Names the key that was probably meant or, if none is near, all that are valid. */
export function unknownKey(key: string, valid: readonly string[]): string {
  const meant = nearest(key, valid);
  if (meant === undefined) return "unknown key";
  const [typed, known] = [key.slice(0, 64).toLowerCase(), meant.toLowerCase()];
  const isPart = typed.length > 3 && (known.includes(typed) || typed.includes(known));
  return isPart || distance(typed, known) <= Math.max(2, known.length / 4)
    ? `unknown key; the nearest valid key is "${meant}"`
    : `unknown key; the valid keys are ${valid.join(", ")}`;
}

/** zod leaves the key `__proto__` out of a record, without a word. This one checks and keeps it. */
const WholeRecord = z.core.$constructor<z.ZodRecord>("WholeRecord", (schema, definition) => {
  z.ZodRecord.init(schema, definition);
  const parse = schema._zod.parse;
  schema._zod.parse = (payload, context) => {
    const input = payload.value;
    const result = parse(payload, context) as z.core.ParsePayload;
    if (!z.util.isPlainObject(input) || !Object.hasOwn(input, PROTO)) return result;
    const check = (part: z.core.$ZodType, value: unknown): unknown => {
      const checked = part._zod.run({ value, issues: [] }, context) as z.core.ParsePayload;
      result.issues.push(...z.util.prefixIssues(PROTO, checked.issues));
      return checked.value;
    };
    check(definition.keyType, PROTO);
    result.value = {
      ...(result.value as object),
      [PROTO]: check(definition.valueType, input[PROTO]),
    };
    return result;
  };
});

/** Use it in place of `z.record`. */
export function mapOf<Value extends z.ZodType>(keyType: z.ZodString, valueType: Value) {
  const schema: z.ZodType = new WholeRecord({ type: "record", keyType, valueType });
  return schema as z.ZodRecord<z.ZodString, Value>;
}

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  int: "a whole number",
  number: "a number",
  boolean: "true or false",
  array: "a list",
  object: "a map",
  record: "a map",
};

// Values are never quoted: one may be a password in the wrong place.
function wordIssue(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      return wordWrongType(issue.expected, issue.input);
    case "invalid_value":
      return issue.input === undefined ? "is required" : `must be ${oneOf(issue.values)}`;
    case "invalid_union":
      return Array.isArray(issue.options)
        ? `must be ${oneOf(issue.options)}`
        : "has none of the allowed forms";
    case "too_small":
      return wordBound(
        issue.origin,
        `${issue.inclusive === false ? "more than" : "at least"} ${issue.minimum}`,
      );
    case "too_big":
      return wordBound(
        issue.origin,
        `${issue.inclusive === false ? "less than" : "at most"} ${issue.maximum}`,
      );
    case "unrecognized_keys": {
      // One line per key, which `problemsOfIssue` takes apart again.
      const valid = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
      return issue.keys.map((key) => unknownKey(key, valid)).join("\n");
    }
    default:
      return undefined;
  }
}

function wordWrongType(expected: string, input: unknown): string {
  if (input === undefined) return "is required";
  const quotable =
    expected === "string" && (typeof input === "number" || typeof input === "boolean");
  const isQuoted =
    expected !== "string" && typeof input === "string" && /^(-?[0-9.]+|true|false)$/.test(input);
  const hint = quotable ? "; put it in quotes" : isQuoted ? ", without quotes" : "";
  return `${input === null ? "is empty, and " : ""}must be ${TYPE_NAMES[expected] ?? expected}${hint}`;
}

function wordBound(origin: string, bound: string): string {
  if (origin === "string") return `must have ${bound} characters`;
  return origin === "array" ? `must have ${bound} items` : `must be ${bound}`;
}

function oneOf(values: readonly unknown[]): string {
  return values.length === 1 ? String(values[0]) : `one of ${values.join(", ")}`;
}

export function problemsOfIssue(issue: z.core.$ZodIssue): Problem[] {
  const under = (inner: z.core.$ZodIssue): Problem[] =>
    problemsOfIssue({ ...inner, path: [...issue.path, ...inner.path] });
  if (issue.code === "unrecognized_keys") {
    const messages = issue.message.split("\n");
    return issue.keys.map((key, i) => ({
      path: [...issue.path, key],
      message: messages[i] ?? "unknown key",
    }));
  }
  if (issue.code === "invalid_key") return issue.issues.flatMap(under);
  if (issue.code === "invalid_union") {
    // The form that the value has the shape of explains best what is wrong inside it.
    const closest = issue.errors.find((issues) => issues.every((inner) => inner.path.length > 0));
    if (closest) return closest.flatMap(under);
  }
  return [{ path: issue.path, message: issue.message }];
}
