import { mirrorPart } from "./mirror/part.ts";
import type { Part } from "./runtime/part.ts";
import { sandboxPart } from "./sandbox/part.ts";
import { stackPartWith } from "./stack/part.ts";
import { ValkeyClusters } from "./valkey/cluster/kind.ts";
import { ValkeyFailovers } from "./valkey/failover/kind.ts";
import { valkeyPart } from "./valkey/part.ts";
import { workspacePartWith } from "./workspace/part.ts";

/** The one place where parts meet: a workload that reads a Valkey's outputs waits for it. */
const serviceKinds = [ValkeyClusters, ValkeyFailovers];

export const stackPart = stackPartWith(serviceKinds);
export const workspacePart = workspacePartWith(serviceKinds);

export const parts: readonly Part[] = [
  sandboxPart,
  valkeyPart,
  mirrorPart,
  stackPart,
  workspacePart,
];
