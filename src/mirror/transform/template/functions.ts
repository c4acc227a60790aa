// kubemirror's template functions, which take their subject first, and Go's built-in ones.
import { BadInput } from "../../errors.ts";
import { isFields } from "../../objects.ts";

export const MAX_TEXT = 1024 * 1024;

type TemplateFunction = (args: unknown[]) => unknown;

export function isTruthy(value: unknown): boolean {
  return isFields(value) ? Object.keys(value).length > 0 : Boolean(value);
}

export function textOf(value: unknown): string {
  if (!isFields(value)) return String(value ?? "");
  const pairs = Object.keys(value)
    .sort()
    .map((key) => `${key}:${textOf(value[key])}`);
  return `map[${pairs.join(" ")}]`;
}

export function checkLength(length: number): void {
  if (length > MAX_TEXT) throw new BadInput("makes more text than the limit of 1 MiB");
}

function taking(count: number, run: TemplateFunction): TemplateFunction {
  return (args) => {
    if (args.length !== count) throw new BadInput(`takes ${count} arguments, not ${args.length}`);
    return run(args);
  };
}

function onTexts(run: (...texts: string[]) => unknown): TemplateFunction {
  return taking(run.length, (args) => run(...args.map(textOf)));
}

function comparing(holds: (a: string | number, b: string | number) => boolean): TemplateFunction {
  return taking(2, ([a = "", b = ""]) => {
    if (typeof a !== typeof b) throw new BadInput("compares values of different types");
    return holds(a as string | number, b as string | number);
  });
}

function printf([format, ...args]: unknown[]): string {
  const verbs = /%([-0]?)(\d{0,3})(?:\.(\d{1,3}))?(.?)/gs;
  return textOf(format).replace(verbs, (_all, flag, width, precision, verb) => {
    if (verb === "%") return "%";
    if (!/[svdtq]/.test(verb)) throw new BadInput("knows only %s, %v, %d, %t and %q");
    if (args.length === 0) throw new BadInput("has too few arguments for its format");
    const cut = textOf(args.shift()).slice(0, precision ? Number(precision) : undefined);
    const text = verb === "q" ? JSON.stringify(cut) : cut;
    return flag === "-" ? text.padEnd(Number(width)) : text.padStart(Number(width), flag || " ");
  });
}

const equal = comparing((a, b) => a === b);

export const FUNCTIONS: Record<string, TemplateFunction> = {
  upper: onTexts((text) => text.toUpperCase()),
  lower: onTexts((text) => text.toLowerCase()),
  trimPrefix: onTexts((text, start) => (text.startsWith(start) ? text.slice(start.length) : text)),
  trimSuffix: onTexts((text, end) =>
    end && text.endsWith(end) ? text.slice(0, -end.length) : text,
  ),
  hasPrefix: onTexts((text, start) => text.startsWith(start)),
  hasSuffix: onTexts((text, end) => text.endsWith(end)),
  replace: onTexts((text, old, next) => {
    checkLength(text.length + (text.split(old).length - 1) * (next.length - old.length));
    return text.replaceAll(old, () => next);
  }),
  default: taking(2, ([fallback, value]) =>
    value === undefined || value === "" ? fallback : value,
  ),
  eq: ([first, ...others]) =>
    others.length === 0 ? equal([first]) : others.some((other) => equal([first, other])),
  ne: comparing((a, b) => a !== b),
  lt: comparing((a, b) => a < b),
  le: comparing((a, b) => a <= b),
  gt: comparing((a, b) => a > b),
  ge: comparing((a, b) => a >= b),
  and: (args) => args.at(args.findIndex((arg) => !isTruthy(arg))),
  or: (args) => args.at(args.findIndex(isTruthy)),
  not: taking(1, ([value]) => !isTruthy(value)),
  len: taking(1, ([of]) => (isFields(of) ? Object.keys(of).length : Buffer.byteLength(textOf(of)))),
  index: taking(2, ([map, key]) => {
    if (!isFields(map)) throw new BadInput("needs a map, such as .Labels");
    return Object.hasOwn(map, textOf(key)) ? map[textOf(key)] : "";
  }),
  slice: ([text, from = 0, to]) => textOf(text).slice(Number(from), to as number | undefined),
  print: (args) =>
    args
      .map((arg, i) => {
        const isSpaced = i > 0 && typeof arg !== "string" && typeof args[i - 1] !== "string";
        return (isSpaced ? " " : "") + textOf(arg);
      })
      .join(""),
  println: (args) => `${args.map(textOf).join(" ")}\n`,
  printf,
  urlquery: onTexts((text) => new URLSearchParams({ q: text }).toString().slice(2)),
};
