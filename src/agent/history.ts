// What has happened in a sandbox lately: its commands, and its use of the machine.

import type { AgentEvent, AgentMetrics } from "./contract.ts";
import { LIMITS } from "./limits.ts";
import { measure } from "./metrics.ts";

const SAMPLE_EVERY_MS = 5000;

export class History {
  readonly events: AgentEvent[] = [];
  readonly samples: AgentMetrics[] = [];

  constructor(until: AbortSignal) {
    const sample = async () => keep(this.samples, await measure(), LIMITS.samples);
    const timer = setInterval(() => sample().catch(() => undefined), SAMPLE_EVERY_MS);
    until.addEventListener("abort", () => clearInterval(timer));
    this.note("The sandbox started");
  }

  /** Arguments and variables may hold secrets, and stay out of it. */
  note(message: string, level: AgentEvent["level"] = "info"): void {
    keep(this.events, { at: Date.now(), level, message }, LIMITS.events);
  }
}

function keep<T>(list: T[], item: T, limit: number): void {
  if (list.push(item) > limit) list.shift();
}
