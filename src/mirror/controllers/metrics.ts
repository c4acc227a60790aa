import { Counter, Gauge } from "prom-client";

export const STATES = ["not-registered", "source-only", "fully-registered"] as const;
export type RegistrationState = (typeof STATES)[number];

export interface KindReading {
  readonly kind: string;
  readonly state: RegistrationState;
  readonly sources: number;
  readonly mirrors: number;
  /** One for each present problem. */
  readonly reasons: readonly string[];
}

/** The leader's kinds, read at each scrape. */
export const kindReaders = new Set<() => KindReading[]>();

function gauge(
  name: string,
  help: string,
  labels: string[],
  add: (gauge: Gauge, reading: KindReading) => void,
): void {
  new Gauge({
    name,
    help,
    labelNames: ["kind", ...labels],
    collect() {
      this.reset();
      for (const read of kindReaders) for (const reading of read()) add(this, reading);
    },
  });
}

gauge("davit_mirror_kind_state", "1 for the state that a kind is in", ["state"], (it, reading) => {
  for (const state of STATES)
    it.set({ kind: reading.kind, state }, Number(state === reading.state));
});
gauge("davit_mirror_sources", "Sources", [], (it, { kind, sources }) => it.set({ kind }, sources));
gauge("davit_mirror_mirrors", "Mirrors", [], (it, { kind, mirrors }) => it.set({ kind }, mirrors));
gauge("davit_mirror_problems", "Present problems", ["reason"], (it, { kind, reasons }) => {
  for (const reason of reasons) it.inc({ kind, reason });
});

export const mirrorWrites = new Counter({
  name: "davit_mirror_writes_total",
  help: "Mirrors created, updated, recreated and deleted",
  labelNames: ["kind", "action"] as const,
});

export const scans = new Counter({
  name: "davit_mirror_scans_total",
  help: "Scans for kinds in use, by whether every request succeeded",
  labelNames: ["result"] as const,
});
