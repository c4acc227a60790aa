import { REFLECTOR as R } from "../../kube/copies.ts";
import { keyOf } from "../../kube/resource.ts";
import { readAnnotation } from "../errors.ts";
import { anyRegex, namesIn, splitList } from "../matching/patterns.ts";
import { parseSelector } from "../matching/selector.ts";
import type { Dialect, Matcher } from "../model.ts";
import type { Marks } from "../objects.ts";

export const reflector: Dialect = {
  name: "reflector",
  prefix: R,
  narrowingKeys: ["allowed", "auto"].flatMap((use) => [
    `reflection-${use}-namespaces`,
    `reflection-${use}-namespaces-selector`,
  ]),
  onlyKinds: ["Secret", "ConfigMap"],
  onlyFields: ["type", "data", "binaryData"],
  isSource: (marks) => isOn(marks, "reflection-allowed"),
  offerOf(marks) {
    const allowed = namespacesOf(marks, `${R}reflection-allowed-namespaces`);
    const auto = isOn(marks, "reflection-auto-enabled")
      ? namespacesOf(marks, `${R}reflection-auto-namespaces`)
      : () => false;
    return {
      dialect: reflector,
      mentioned: ["allowed", "auto"].flatMap((use) =>
        namesIn(marks.annotations[`${R}reflection-${use}-namespaces`]),
      ),
      allowsPull: allowed,
      pushesTo: (place) => auto(place) && allowed(place),
    };
  },
  mirrorMarkOf(marks) {
    const source = marks.annotations[`${R}reflects`]?.trim();
    return source ? { pull: !isOn(marks, "auto-reflects"), source } : undefined;
  },
  marksFor: ({ metadata }, pull): Marks => ({
    labels: {},
    // A user's own `reflects` is not touched: their deployment tool would see a difference.
    annotations: pull ? {} : { [`${R}reflects`]: keyOf(metadata), [`${R}auto-reflects`]: "True" },
  }),
  stampsFor: ({ metadata }, now) => ({
    [`${R}reflected-version`]: metadata.resourceVersion,
    [`${R}reflected-at`]: now,
  }),
};

function isOn({ annotations }: Marks, name: string): boolean {
  return annotations[R + name]?.trim().toLowerCase() === "true";
}

/** A list of patterns or a selector may admit a namespace. With neither, all are admitted. */
function namespacesOf(marks: Marks, annotation: string): Matcher {
  const byName = readAnnotation(marks, annotation, (text) =>
    text === "" ? undefined : anyRegex(splitList(text), { firstMatch: true }),
  );
  const byLabels = readAnnotation(marks, `${annotation}-selector`, (text) =>
    text.trim() === "" ? undefined : parseSelector(text),
  );
  if (!byName && !byLabels) return () => true;
  return (place) => Boolean(byName?.(place.name) || byLabels?.(place));
}
