// Follows a stack to its goal, with a line for each step that a workload takes.

import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { keyOf } from "../../kube/resource.ts";
import { UserError } from "../../lib/errors.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { type Stack, Stacks } from "../../stack/kind.ts";
import { print, printError } from "../output.ts";
import { currentHealth, noteOf } from "./views.ts";

type Goal = "up" | "down" | "destroyed";

const DEFAULT_TIMEOUT_MS = 300_000;
const TICK_MS = 50;
const UNSEEN_HINT_MS = 5000;
/** A Pod may crash once, a Secret may be on its way, and a conflict is retried every ten seconds. */
const PATIENCE_MS = 12_000;
const HOPELESS = ["InvalidSpec", "Paused"];
const NEEDS_A_PERSON = ["SecretNotFound", "SecretKeyNotFound"];

export async function follow(
  kube: KubeClient,
  written: Stack,
  goal: Goal,
  { wait, timeout = DEFAULT_TIMEOUT_MS }: { wait: boolean; timeout?: number },
): Promise<void> {
  const { namespace, name } = written.metadata;
  const title = `Stack ${keyOf(written.metadata)}`;
  if (!wait) return print(`${title} is on its way.`);
  const silent = { info() {}, warn() {}, error() {} };
  const watched = new Informer(
    Stacks,
    { namespace, fieldSelector: `metadata.name=${name}` },
    silent,
  );
  const stop = new AbortController();
  const lines = new ProgressLines(written, Date.now());
  if (goal !== "destroyed") watched.subscribe((stack) => stack && lines.show(stack), stop.signal);
  void watched.run(kube.within({ signal: stop.signal }));
  const hint = setTimeout(() => {
    const health = currentHealth(watched.get(written.metadata) ?? written);
    if (health.reason === "Pending") printError(health.message);
  }, UNSEEN_HINT_MS);
  try {
    await reach(goal, written, watched, timeout);
  } finally {
    clearTimeout(hint);
    stop.abort();
  }
  await print(`${title} is ${goal}.`);
}

async function reach(
  goal: Goal,
  written: Stack,
  watched: Informer<Stack>,
  timeoutMs: number,
): Promise<void> {
  const startedAt = Date.now();
  let hopefulAt = startedAt;
  for (; ; await Bun.sleep(TICK_MS)) {
    const stack = watched.synced ? watched.get(written.metadata) : written;
    const isGone = stack?.metadata.uid !== written.metadata.uid;
    if (isGone && goal === "destroyed") return;
    if (isGone) throw new UserError(`the stack ${written.metadata.name} was deleted`);
    const health = currentHealth(stack);
    if (isAt(goal, health)) return;
    const patience = patienceWith(goal, health);
    if (patience === undefined) hopefulAt = Date.now();
    else if (Date.now() - hopefulAt >= patience)
      throw new UserError(`${health.reason}: ${health.message}`);
    if (Date.now() - startedAt > timeoutMs)
      throw new UserError(`timed out: ${watched.problem ?? health.message}`);
  }
}

function isAt(goal: Goal, { state, reason }: Health): boolean {
  return goal === "up" ? state === "ready" : goal === "down" && reason === "Suspended";
}

/** Undefined while the stack may get there by itself. */
function patienceWith(goal: Goal, { state, reason }: Health): number | undefined {
  if (goal === "destroyed") return undefined;
  if (HOPELESS.includes(reason)) return 0;
  return state === "stalled" || NEEDS_A_PERSON.includes(reason) ? PATIENCE_MS : undefined;
}

class ProgressLines {
  readonly #shown = new Map<string, string>();
  readonly #width: number;

  constructor(
    stack: Stack,
    readonly startedAt: number,
  ) {
    this.#width = Math.max(0, ...Object.keys(stack.spec.workloads).map((id) => id.length));
  }

  show(stack: Stack): void {
    if (currentHealth(stack).reason === "Pending") return;
    for (const workload of stack.status?.workloads ?? []) {
      const line = `${workload.id.padEnd(this.#width)}  ${workload.state.padEnd(8)}  ${noteOf(workload)}`;
      if (this.#shown.get(workload.id) === line) continue;
      this.#shown.set(workload.id, line);
      const seconds = ((Date.now() - this.startedAt) / 1000).toFixed(1);
      void print(`${seconds.padStart(6)}s  ${line}`.trimEnd());
    }
  }
}
