import type { Part } from "./runtime/part.ts";

export const parts: readonly Part[] = [];
