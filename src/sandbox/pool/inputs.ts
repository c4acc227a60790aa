import type { LocalActivity } from "../service/activity.ts";
import type { AgentClient } from "../service/agent-client.ts";
import type { Catalog } from "../service/catalog.ts";
import type { WaitingLines } from "../service/claim/waiting-line.ts";
import type { SandboxSettings } from "../settings.ts";
import type { SandboxStore } from "../store/store.ts";

/** What the leader's controllers use of the replica that they run on. */
export interface PoolInputs {
  readonly settings: SandboxSettings;
  readonly catalog: Catalog;
  readonly store: SandboxStore;
  readonly agents: AgentClient;
  readonly activity: LocalActivity;
  readonly lines: WaitingLines;
}
