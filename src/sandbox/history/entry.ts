// What is kept of a sandbox that has ended, and how such entries are picked and totalled.

import { instant } from "../../lib/clock.ts";
import { SandboxError } from "../model/errors.ts";
import { type Ending, runningMs, type Sandbox, totalUsage, type Usage } from "../model/sandbox.ts";

const MAX_GROUPS = 10_000;

/** It is stored, so it only ever gains optional fields. With no agent's word, it has no usage. */
export interface HistoryEntry extends Partial<Usage> {
  readonly sandboxId: string;
  readonly namespace: string;
  readonly pool: string;
  readonly template?: string | undefined;
  /** A tenant key's id, or `admin`. */
  readonly key: string;
  readonly keyName?: string | undefined;
  readonly metadata: Readonly<Record<string, string>>;
  readonly startedAt: string;
  readonly endedAt: string;
  /** Without its pauses. */
  readonly runningSeconds: number;
  readonly status: Ending["status"];
  readonly reason: string;
  readonly message: string;
  readonly exitCode?: number | undefined;
}

export interface HistoryFilter {
  readonly namespace?: string | undefined;
  /** Of the end, in epoch milliseconds. */
  readonly since: number;
  readonly until: number;
  readonly sandboxId?: string | undefined;
  /** A pool's name, or a template's. */
  readonly pool?: string | undefined;
  /** A key's id or name. */
  readonly key?: string | undefined;
  /** In lower case. */
  readonly statuses?: readonly string[] | undefined;
  readonly metadata?: readonly (readonly [string, string])[] | undefined;
}

export interface UsageTotal {
  /** The values of what was grouped by, in that order. */
  readonly group: readonly string[];
  sandboxes: number;
  failed: number;
  runningSeconds: number;
  cpuSeconds: number;
  /** Of any one sandbox. */
  peakMemory: number;
  oomKills: number;
  /** Those whose CPU time and memory are not known. */
  unmeasured: number;
}

export function entryOf(
  sandbox: Sandbox,
  { status, reason, message, exitCode, at }: Ending & { at: number },
  inLastPod: Usage | undefined,
  keyName: string | undefined,
): HistoryEntry {
  const usage = totalUsage(sandbox.usedBefore, inLastPod);
  return {
    sandboxId: sandbox.id,
    namespace: sandbox.namespace,
    pool: sandbox.pool,
    template: sandbox.options.template,
    key: sandbox.owner ?? "admin",
    keyName: keyName || undefined,
    metadata: sandbox.metadata,
    startedAt: instant(sandbox.createdAt),
    endedAt: instant(at),
    runningSeconds: runningMs(sandbox, at) / 1000,
    ...{ status, reason, message, exitCode },
    ...(usage && { ...usage, cpuSeconds: Math.round(usage.cpuSeconds * 1000) / 1000 }),
    ...(reason === "OOMKilled" && { oomKills: (usage?.oomKills ?? 0) + 1 }),
  };
}

export function matcherOf(filter: HistoryFilter): (entry: HistoryEntry) => boolean {
  const { namespace, sandboxId, pool, key, statuses, metadata = [] } = filter;
  const [since, until] = [instant(filter.since), instant(filter.until)];
  return (it) =>
    it.endedAt >= since &&
    it.endedAt <= until &&
    (!namespace || it.namespace === namespace) &&
    (!sandboxId || it.sandboxId === sandboxId) &&
    (!pool || it.pool === pool || it.template === pool) &&
    (!key || it.key === key || it.keyName === key) &&
    (!statuses || statuses.includes(it.status.toLowerCase())) &&
    metadata.every(([name, value]) => it.metadata[name] === value);
}

const GROUPINGS: Record<string, (entry: HistoryEntry) => string | undefined> = {
  namespace: (it) => it.namespace,
  pool: (it) => it.pool,
  template: (it) => it.template,
  key: (it) => it.keyName ?? it.key,
  reason: (it) => it.reason,
  day: (it) => it.endedAt.slice(0, 10),
  hour: (it) => `${it.endedAt.slice(0, 13)}:00Z`,
};

export class UsageTotals {
  readonly #groups = new Map<string, UsageTotal>();
  readonly #readers: ((entry: HistoryEntry) => string | undefined)[];

  constructor(by: readonly string[]) {
    this.#readers = by.map((field) => {
      const name = /^metadata\.(.+)$/s.exec(field)?.[1];
      if (name) return ({ metadata }) => (Object.hasOwn(metadata, name) ? metadata[name] : "");
      const read = Object.hasOwn(GROUPINGS, field) ? GROUPINGS[field] : undefined;
      if (read) return read;
      const known = `${Object.keys(GROUPINGS).join(", ")} or metadata.<key>`;
      throw new SandboxError("INVALID_REQUEST", `Usage is grouped by ${known}.`);
    });
  }

  add(entry: HistoryEntry): void {
    const group = this.#readers.map((read) => read(entry) ?? "");
    const total = this.#groups.getOrInsertComputed(JSON.stringify(group), () => ({
      group,
      ...{ sandboxes: 0, failed: 0, runningSeconds: 0, cpuSeconds: 0 },
      ...{ peakMemory: 0, oomKills: 0, unmeasured: 0 },
    }));
    if (this.#groups.size > MAX_GROUPS)
      throw new SandboxError("INVALID_REQUEST", "That makes more than 10,000 groups. Filter it.");
    total.sandboxes++;
    total.failed += Number(entry.status === "Failed");
    total.runningSeconds += entry.runningSeconds;
    total.cpuSeconds += entry.cpuSeconds ?? 0;
    total.peakMemory = Math.max(total.peakMemory, entry.peakMemory ?? 0);
    total.oomKills += entry.oomKills ?? 0;
    total.unmeasured += Number(entry.cpuSeconds === undefined);
  }

  list(): UsageTotal[] {
    return [...this.#groups].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, total]) => total);
  }
}
