// The field references, from the schemas.
import { z } from "zod";
import { parts } from "../../src/parts.ts";
import { configSchema } from "../../src/runtime/config/load.ts";
import { type Schema, schemaOf } from "../../src/runtime/kinds/crd.ts";
import type { Kind } from "../../src/runtime/kinds/kind.ts";

const HEADER = "<!-- Written by `make generate` from the schemas. Do not edit. -->";
const COLUMNS = "| Field | Type | Default | Meaning |\n| --- | --- | --- | --- |";

function typeOf(schema: Schema): string {
  const { type, items, additionalProperties: values, anyOf } = schema;
  if (schema.const !== undefined) return `\`${schema.const}\``;
  if (schema.enum) return schema.enum.map((value) => `\`${value}\``).join(", ");
  if (schema["x-kubernetes-int-or-string"]) return "quantity";
  if (anyOf) return anyOf.map(typeOf).join(" or ");
  if (items) return `list of ${typeOf(items)}`;
  if (typeof values === "object" && !schema.properties) return `map of ${typeOf(values)}`;
  return type ?? "any";
}

/** What a field holds its own fields in, and the step in a path that leads there. */
function insideOf(field: Schema): [Schema, string] {
  const { items, additionalProperties: values } = field;
  if (items) return [items, "[]"];
  return typeof values === "object" && !field.properties ? [values, ".*"] : [field, ""];
}

function defaultOf(field: Schema, isRequired: boolean): string {
  if (field.default === undefined) return isRequired ? "required" : "";
  return field.properties ? "" : `\`${JSON.stringify(field.default)}\``;
}

/** A structure that stands twice is spelled out once. */
function rowsOf(parent: Schema, path: string, seen: Map<string, string>): string[] {
  return Object.entries(parent.properties ?? {}).flatMap(([name, field]) => {
    const [inner, step] = insideOf(field);
    const innerPath = `${path}${name}${step}`;
    const shape = JSON.stringify(inner.properties ?? {});
    const twin = Object.keys(inner.properties ?? {}).length > 1 ? seen.get(shape) : undefined;
    if (!twin) seen.set(shape, innerPath);
    const meaning = `${field.description ?? ""}${twin ? ` Its fields are those of \`${twin}\`.` : ""}`;
    const isRequired = !path.startsWith("status.") && !!parent.required?.includes(name);
    const cells = [
      `\`${path}${name}\``,
      typeOf(field),
      defaultOf(field, isRequired),
      meaning.replace(/\s+/g, " "),
    ];
    const row = `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
    return [row, ...(twin ? [] : rowsOf(inner, `${innerPath}.`, seen))];
  });
}

function kindSection(kind: Kind): string {
  const { spec = {}, status = {} } = schemaOf(kind).properties ?? {};
  const { conditions: _, observedGeneration: __, ...own } = status.properties ?? {};
  const seen = new Map<string, string>();
  const ofStatus = rowsOf({ properties: own }, "status.", seen);
  const scope = kind.namespaced ? "Namespaced" : "Cluster-wide";
  return [
    `## ${kind.kind}\n`,
    `${kind.definition.description} ${scope}.\n`,
    COLUMNS,
    ...rowsOf(spec, "spec.", seen),
    ...ofStatus,
    "",
  ].join("\n");
}

export function referenceFiles(): Record<string, string> {
  const config = z.toJSONSchema(configSchema(parts), { io: "input" }) as Schema;
  const common =
    "All are in `davit.dev/v1alpha1`, and report `status.observedGeneration` and `status.conditions`.";
  const pages = parts
    .filter(({ kinds }) => kinds.length > 0)
    .map(({ name, kinds }) => [
      `docs/reference/${name}.md`,
      [HEADER, `# Fields of the ${name} kinds\n`, `${common}\n`, ...kinds.map(kindSection)].join(
        "\n",
      ),
    ]);
  return {
    "docs/reference/config.md": [
      HEADER,
      "# Keys of the config file\n",
      COLUMNS,
      ...rowsOf(config, "", new Map()),
      "",
    ].join("\n"),
    ...Object.fromEntries(pages),
  };
}
