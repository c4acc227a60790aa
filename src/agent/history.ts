// What has happened in a sandbox lately: its commands, and its use of the machine.

import { Consumption } from "./consumption.ts";
import type { AgentEvent, AgentMetrics, AgentUsage } from "./contract.ts";
import { LIMITS } from "./limits.ts";
import { measure } from "./metrics.ts";

const SAMPLE_EVERY_MS = 5000;

export class History {
  readonly events: AgentEvent[] = [];
  readonly samples: AgentMetrics[] = [];

  readonly stop: () => void;
  readonly #consumption = new Consumption();

  constructor(until: AbortSignal) {
    const sample = async (): Promise<void> => {
      const metrics = await measure();
      this.#consumption.noteMemory(metrics.mem_used);
      keep(this.samples, metrics, LIMITS.samples);
    };
    const timer = setInterval(() => sample().catch(() => undefined), SAMPLE_EVERY_MS);
    this.stop = () => clearInterval(timer);
    until.addEventListener("abort", this.stop);
    this.note("The sandbox started");
  }

  get usage(): AgentUsage {
    return this.#consumption.read();
  }

  note(message: string, level: AgentEvent["level"] = "info"): void {
    keep(this.events, { at: Date.now(), level, message }, LIMITS.events);
  }
}

function keep<T>(list: T[], item: T, limit: number): void {
  if (list.push(item) > limit) list.shift();
}
