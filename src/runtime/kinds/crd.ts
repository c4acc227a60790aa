// Turns a kind's zod schemas into a CustomResourceDefinition.

import { z } from "zod";
import { fullNameOf } from "../../kube/resource.ts";
import { hashOf } from "../../lib/digest.ts";
import { type Kind, SHORT_NAME, shortNameRule } from "./kind.ts";

/** Lets `davit doctor` see that a CRD is another release's. */
export const SCHEMA_DIGEST = "davit.dev/schema-digest";

/** OpenAPI as Kubernetes takes it: a type on every node, and no references. */
export interface Schema {
  [keyword: string]: unknown;
  type?: string;
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: Schema | boolean;
  items?: Schema;
  enum?: unknown[];
  allOf?: Schema[];
  oneOf?: Schema[];
  anyOf?: Schema[];
}

const commonStatus = z.object({
  // -1 keeps an object that davit has not seen from reading as current.
  observedGeneration: z
    .int()
    .default(-1)
    .describe("The generation of the spec that this status describes."),
  conditions: z
    .array(
      z.object({
        type: z.string(),
        status: z.enum(["True", "False", "Unknown"]),
        reason: z.string(),
        message: z.string(),
        observedGeneration: z.int().optional(),
        lastTransitionTime: z.string().meta({ format: "date-time" }),
      }),
    )
    .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] })
    .optional()
    .describe("Ready, Reconciling and Stalled, each with its reason."),
});

export function crdOf(kind: Kind, annotations?: Record<string, string>): object {
  const { shortNames, columns = [], scale } = kind.definition;
  const readyField = (field: string) => `.status.conditions[?(@.type=="Ready")].${field}`;
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: fullNameOf(kind),
      labels: { "app.kubernetes.io/part-of": "davit" },
      annotations: { ...annotations, [SCHEMA_DIGEST]: hashOf(schemaOf(kind)) },
    },
    spec: {
      group: kind.group,
      scope: kind.namespaced ? "Namespaced" : "Cluster",
      names: {
        kind: kind.kind,
        plural: kind.plural,
        singular: kind.kind.toLowerCase(),
        shortNames,
        categories: ["davit"],
      },
      versions: [
        {
          name: kind.version,
          served: true,
          storage: true,
          subresources: { status: {}, scale },
          additionalPrinterColumns: [
            { name: "Ready", type: "string", jsonPath: readyField("status") },
            ...columns,
            { name: "Status", type: "string", jsonPath: readyField("reason") },
            { name: "Message", type: "string", jsonPath: readyField("message"), priority: 1 },
            { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
          ],
          schema: { openAPIV3Schema: schemaOf(kind) },
        },
      ],
    },
  };
}

export function schemaOf({ definition }: Kind): Schema {
  const { description, spec, status, maxNameLength } = definition;
  const statusFields = {
    ...(status && openApi(status).properties),
    ...openApi(commonStatus).properties,
  };
  const nameRule = maxNameLength && {
    rule: `size(self.metadata.name) <= ${maxNameLength} && self.metadata.name.matches('${SHORT_NAME.source}')`,
    message: `metadata.name ${shortNameRule(maxNameLength)}`,
  };
  return {
    type: "object",
    description,
    required: ["spec"],
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      spec: { description: "What is wanted.", ...openApi(spec) },
      status: {
        type: "object",
        description: "What davit last saw.",
        default: { observedGeneration: -1 },
        properties: statusFields,
      },
    },
    ...(nameRule && { "x-kubernetes-validations": [nameRule] }),
  };
}

export function openApi(schema: z.ZodType): Schema {
  return structural(z.toJSONSchema(schema, { target: "openapi-3.0", io: "input" }) as Schema);
}

function structural(node: Schema): Schema {
  const {
    propertyNames: _,
    allOf,
    oneOf,
    anyOf,
    properties,
    additionalProperties,
    items,
    ...rest
  } = node;
  // zod wraps a schema in allOf when it adds keywords to one that is shared.
  if (allOf) return structural(Object.assign({}, ...allOf, { ...node, allOf: undefined }));
  const forms = oneOf ?? anyOf;
  if (forms) return { ...union(forms.map(structural)), ...rest };
  const result: Schema = rest;
  if (result.maximum === Number.MAX_SAFE_INTEGER) delete result.maximum;
  if (result.minimum === Number.MIN_SAFE_INTEGER) delete result.minimum;
  if (items) result.items = structural(items);
  if (properties && Object.keys(properties).length > 0) {
    result.properties = Object.fromEntries(
      Object.entries(properties).map(([name, field]) => [name, structural(field)]),
    );
  }
  const values = typeof additionalProperties === "object" ? additionalProperties : undefined;
  if (values && Object.keys(values).length > 0) result.additionalProperties = structural(values);
  else if (values || !result.type) result["x-kubernetes-preserve-unknown-fields"] = true;
  return result;
}

/** Kubernetes has no unions: one object gets the fields of all forms, and `oneOf` says which go together. */
function union(forms: Schema[]): Schema {
  const text = forms.find((form) => form.type === "string");
  if (text && forms.length === 2 && forms.some((form) => form.type === "integer")) {
    const { pattern, maxLength } = text;
    return {
      "x-kubernetes-int-or-string": true,
      anyOf: [{ type: "integer" }, { type: "string" }],
      pattern,
      maxLength,
    };
  }
  if (!forms.every((form) => form.properties))
    return { "x-kubernetes-preserve-unknown-fields": true };
  const leaves = forms.flatMap((form) => form.oneOf ?? [form]);
  const tag = Object.keys(leaves[0]?.properties ?? {}).find((name) =>
    leaves.every((form) => form.properties?.[name]?.enum && form.required?.includes(name)),
  );
  if (!tag) return mergeObjects(forms);
  const oneOf = leaves.map(({ properties, required }) => ({
    properties: { [tag]: { enum: properties?.[tag]?.enum } },
    required,
  }));
  return { ...mergeObjects(forms), oneOf };
}

/** The loosest schema that all forms fit. The controller checks the rest. */
function mergeObjects(forms: Schema[]): Schema {
  const names = [...new Set(forms.flatMap((form) => Object.keys(form.properties ?? {})))];
  const fields = names.map((name): [string, Schema] => {
    const variants = forms
      .map((form) => form.properties?.[name])
      .filter((field) => field !== undefined);
    const merged = mergeField(variants);
    // The server would add it to the forms that lack the field, too.
    if (variants.length < forms.length) delete merged.default;
    return [name, merged];
  });
  const required = names.filter((name) => forms.every((form) => form.required?.includes(name)));
  return {
    type: "object",
    properties: Object.fromEntries(fields),
    ...(required.length > 0 && { required }),
  };
}

function mergeField(variants: Schema[]): Schema {
  const first = variants[0] ?? {};
  const description = variants.find((variant) => variant.description)?.description;
  if (variants.every((variant) => Bun.deepEquals(variant, first))) return { ...first };
  if (variants.every((variant) => variant.properties))
    return { ...mergeObjects(variants), description };
  if (variants.every((variant) => variant.enum)) {
    return {
      ...first,
      description,
      enum: [...new Set(variants.flatMap((variant) => variant.enum))],
    };
  }
  const shared = Object.entries(first).filter(([key, value]) =>
    variants.every((v) => Bun.deepEquals(v[key], value)),
  );
  const merged: Schema = { ...Object.fromEntries(shared), description };
  const isWhole = merged.type && (merged.type !== "array" || merged.items);
  return isWhole ? merged : { description, "x-kubernetes-preserve-unknown-fields": true };
}
