// Objects of any kind, as the mirror handles them.
import type { DraftMeta, KubeObject } from "../kube/resource.ts";

export type Fields = Record<string, unknown>;
export type Texts = Record<string, string>;
export type AnyObject = KubeObject & Fields;
export type AnyDraft = Fields & { metadata: DraftMeta };

export interface Marks {
  readonly labels: Texts;
  readonly annotations: Texts;
}

export function marksOf({ metadata }: { metadata: Partial<DraftMeta> }): Marks {
  return { labels: metadata.labels ?? {}, annotations: metadata.annotations ?? {} };
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function pickKeys<T>(map: Record<string, T>, keep: (key: string) => boolean) {
  return Object.fromEntries(Object.entries(map).filter(([key]) => keep(key)));
}
