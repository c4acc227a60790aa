// The paths of transform rules: `spec.ports[0].name`, `data["tls.crt"]`.
import { BadInput } from "../errors.ts";
import type { Fields } from "../objects.ts";
import { isFields } from "../objects.ts";

const MAX_STEPS = 32;
const STEP = /\[(\d{1,6})\]|\.?\["([^"]+)"\]|\.?\['([^']+)'\]|(?:^|\.)((?:\\\.|[^.[\]\\\s"'])+)/gy;

export type Path = readonly (string | number)[];

export function parsePath(text: string, kind: string): Path {
  const matches = [...text.matchAll(STEP)];
  if (text === "" || matches.map(([whole]) => whole).join("") !== text)
    throw new BadInput(`"${text}" is not a path such as data.KEY or spec.ports[0]["a.b"]`);
  const steps = matches.map(([, index, double, single, plain = ""]) =>
    index ? Number(index) : (double ?? single ?? plain.replaceAll("\\.", ".")),
  );
  if (steps.length > MAX_STEPS) throw new BadInput(`has more than the limit of ${MAX_STEPS} steps`);
  if (steps.includes("__proto__")) throw new BadInput("__proto__ cannot be addressed");
  // Nothing nests in a map of strings, so there `data.tls.key` can only mean the key `tls.key`.
  const keyAt = steps.findIndex((_step, i) => isTextMap(steps.slice(0, i), kind));
  return keyAt < 0 ? steps : [...steps.slice(0, keyAt), steps.slice(keyAt).join(".")];
}

export function isTextMap(path: Path, kind: string): boolean {
  const last = String(path.at(-1));
  if (path.length > 1) return path.at(-2) === "metadata" && /^(labels|annotations)$/.test(last);
  return /^(Secret|ConfigMap)$/.test(kind) && /^(data|binaryData|stringData)$/.test(last);
}

/** Makes the maps that are missing on the way, but no item of a list. */
export function updateAt(root: Fields, path: Path, update: (old: unknown) => unknown): void {
  let holder: unknown = root;
  for (const [i, step] of path.entries()) {
    if (!fits(holder, step)) {
      const lacks = typeof step === "number" ? `has no item ${step}` : "is not a map";
      throw new BadInput(`${path.slice(0, i).join(".")} ${lacks}`);
    }
    const old = Object.hasOwn(holder, step) ? holder[step] : undefined;
    holder[step] = i === path.length - 1 ? update(old) : (old ?? {});
    holder = holder[step];
  }
}

export function deleteAt(root: unknown, [step, ...rest]: Path): void {
  if (step === undefined || root === undefined || root === null) return;
  // Passing over a list in silence would ship the field that was to be withheld.
  if (Array.isArray(root) && typeof step === "string")
    throw new BadInput(`"${step}" is looked for in a list; give the item as [N]`);
  if (!fits(root, step) || !Object.hasOwn(root, step)) return;
  if (rest.length > 0) deleteAt(root[step], rest);
  else if (Array.isArray(root)) root.splice(Number(step), 1);
  else delete root[step];
}

function fits(holder: unknown, step: string | number): holder is Fields {
  return typeof step === "number"
    ? Array.isArray(holder) && step < holder.length
    : isFields(holder);
}
