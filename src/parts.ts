import type { Part } from "./runtime/part.ts";
import { sandboxPart } from "./sandbox/part.ts";

export const parts: readonly Part[] = [sandboxPart];
