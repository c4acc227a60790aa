import { mirrorPart } from "./mirror/part.ts";
import type { Part } from "./runtime/part.ts";
import { sandboxPart } from "./sandbox/part.ts";
import { stackPart } from "./stack/part.ts";
import { valkeyPart } from "./valkey/part.ts";
import { workspacePart } from "./workspace/part.ts";

export const parts: readonly Part[] = [
  sandboxPart,
  valkeyPart,
  mirrorPart,
  stackPart,
  workspacePart,
];
