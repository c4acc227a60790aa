// Compose's short forms: commands, ports, mounts, sizes and durations written as text.
import { z } from "zod";

/** A number or a boolean stands for its text. */
export const text = z.preprocess(
  (it) => (typeof it === "number" || typeof it === "boolean" ? String(it) : it),
  z.string(),
);

/** Interpolation leaves text where a number or a boolean is meant. */
const numeric = (it: unknown) =>
  typeof it === "string" && /^-?[\d.]+$/.test(it) ? Number(it) : it;
export const count = z.preprocess(numeric, z.int().min(0));
export const amount = z.preprocess(numeric, z.number().min(0));
export const flag = z.preprocess((it) => {
  if (typeof it !== "string") return it;
  return /^(true|yes|y|on)$/i.test(it) || (/^(false|no|n|off)$/i.test(it) ? false : it);
}, z.boolean());
export const mode = z.preprocess(
  (it) =>
    typeof it === "string" && /^(0o)?[0-7]+$/.test(it)
      ? Number.parseInt(it.replace("o", ""), 8)
      : it,
  z.int().min(0).max(0o777, "must be an octal mode such as 0440"),
);

/** `read` gives undefined for text that is not of the form. */
export function parsed<T>(read: (written: string) => T | undefined, message: string) {
  return text.transform((written, context) => {
    const value = read(written);
    if (value === undefined) context.addIssue({ code: "custom", message });
    return value as T;
  });
}

export const bytes = parsed((written) => {
  const [, digits, unit = ""] = /^(\d+(?:\.\d+)?) ?([kmgt])?i?b?$/i.exec(written) ?? [];
  const power = unit ? "kmgt".indexOf(unit.toLowerCase()) + 1 : 0;
  return digits ? Math.floor(Number(digits) * 1024 ** power) : undefined;
}, "must be a size such as 512m or 2g");

const SECONDS: Record<string, number> = {
  ns: 1e-9,
  us: 1e-6,
  ms: 1e-3,
  s: 1,
  m: 60,
  h: 3600,
  d: 86_400,
};
const SPAN = /(\d+(?:\.\d+)?)(ns|us|ms|s|m|h|d)/g;

export const seconds = parsed((written) => {
  if (written !== "0" && (!written || written.replace(SPAN, ""))) return undefined;
  const spans = [...written.matchAll(SPAN)];
  return spans.reduce(
    (sum, [, digits, unit = ""]) => sum + Number(digits) * (SECONDS[unit] ?? 0),
    0,
  );
}, "must be a duration such as 30s or 1m30s");

const PIECE = /\s+|'([^']*)'|"((?:[^"\\]|\\[\s\S])*)"|\\([\s\S])|([^\s'"\\;&|<>()`]+)/gy;

/** Splits as Compose does, with no shell. Undefined for an open quote, or a shell's operator. */
export function wordsOf(line: string): string[] | undefined {
  const unescaped = (it: string) => ({ n: "\n", t: "\t" })[it] ?? it;
  const words: string[] = [];
  let length = 0;
  let isInWord = false;
  for (const [whole, single, double, escaped, bare] of line.matchAll(PIECE)) {
    length += whole.length;
    const piece =
      single ??
      bare ??
      double?.replace(/\\([\s\S])/g, (_, it) => unescaped(it)) ??
      (escaped && unescaped(escaped));
    if (piece !== undefined) words.push((isInWord ? words.pop() : "") + piece);
    isInWord = piece !== undefined;
  }
  return length === line.length ? words : undefined;
}

export interface PortMapping {
  readonly target: number;
  /** A port, or a range from which Docker picks one. */
  readonly published?: string | undefined;
  readonly host_ip?: string | undefined;
  readonly protocol: string;
}

const PORT = /^(?:(?:\[(.+)\]:|(.*):)?(\d+(?:-\d+)?)?:)?(\d+(?:-\d+)?)(?:\/(tcp|udp|sctp))?$/i;

/** `127.0.0.1:8000-8001:80-81/udp`, or any part of it that has the container's port. */
export function portsOf(written: string): PortMapping[] | undefined {
  const [, v6, v4, outside, inside, protocol = "tcp"] = PORT.exec(written) ?? [];
  const targets = rangeOf(inside);
  const published = rangeOf(outside);
  if (targets.length === 0 || (outside && published.length === 0)) return undefined;
  if (outside && targets.length > 1 && published.length !== targets.length) return undefined;
  return targets.map((target, i) => ({
    target,
    published: targets.length > 1 ? published[i]?.toString() : outside,
    host_ip: v6 ?? (v4 || undefined),
    protocol: protocol.toLowerCase(),
  }));
}

function rangeOf(written = ""): number[] {
  const [first = 0, last = first] = written.split("-").map(Number);
  if (!written || last > 65_535) return [];
  return Array.from({ length: last - first + 1 }, (_, i) => first + i);
}

/** `[source:]target[:options]`, in the long form. */
export function mountOf(written: string): object {
  const [first = "", target, options = ""] = written.split(/(?<!^[A-Za-z](?=:[\\/].*:)):/);
  if (target === undefined) return { type: "volume", target: first };
  const has = (option: string) => options.split(",").includes(option) || undefined;
  const type = /^([./~]|[A-Za-z]:)/.test(first) ? "bind" : "volume";
  return {
    type,
    source: first,
    target,
    read_only: has("ro"),
    volume: has("nocopy") && { nocopy: true },
  };
}
