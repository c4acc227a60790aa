// Follows a workspace to its goal, with a line for each step that it takes.

import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { isNewer, keyOf } from "../../kube/resource.ts";
import { UserError } from "../../lib/errors.ts";
import type { Health } from "../../runtime/controller/conditions.ts";
import { type Workspace, WorkspaceDeployments } from "../../workspace/kinds.ts";
import { print, printError, table } from "../output.ts";
import { currentHealth, isSeen, isStopped } from "./find.ts";

export interface WaitFlags {
  readonly wait: boolean;
  readonly timeout?: number;
}

type Goal = "ready" | "stopped" | "deleted";

const DEFAULT_TIMEOUT_MS = 300_000;
const TICK_MS = 50;
const UNSEEN_HINT_MS = 5000;
/** A Pod may crash once, and a refused write is tried again after ten seconds. */
const PATIENCE_MS = 12_000;
/** davit may see a workspace just before it sees its class. */
const CACHE_LAG_MS = 1000;
const HOPELESS = /^(Invalid(Spec|Override)|Class\w+|TooManyWorkspaces|Paused)$/;

export async function follow(
  kube: KubeClient,
  written: Workspace,
  goal: Goal,
  { wait, timeout = DEFAULT_TIMEOUT_MS }: WaitFlags,
): Promise<void> {
  const { namespace, name } = written.metadata;
  const title = `Workspace ${keyOf(written.metadata)}`;
  if (!wait) return print(`${title} is on its way to being ${goal}.`);
  const silent = { info() {}, warn() {}, error() {} };
  const selection = { namespace, fieldSelector: `metadata.name=${name}` };
  const watched = new Informer(WorkspaceDeployments, selection, silent);
  const stop = new AbortController();
  void watched.run(kube.within({ signal: stop.signal }));
  const last = await reach(goal, written, watched, timeout).finally(() => stop.abort());
  await print(`${title} is ${goal}.`);
  const access = goal === "ready" ? (last?.status?.access ?? []) : [];
  if (access.length > 0) await print(table(access.map((it) => [it.name, it.url ?? ""])));
  if (goal === "ready" && last?.status?.login === "Link")
    printError(`To log in, run: davit workspace login ${name} -n ${namespace}`);
}

async function reach(
  goal: Goal,
  written: Workspace,
  watched: Informer<Workspace>,
  timeoutMs: number,
): Promise<Workspace | undefined> {
  const { name } = written.metadata;
  const steps = new Steps();
  let hopefulAt = Date.now();
  for (; ; await Bun.sleep(TICK_MS)) {
    const workspace = latestOf(written, watched);
    if (!workspace && goal === "deleted") return undefined;
    if (!workspace) throw new UserError(`the workspace ${name} was deleted`);
    const health = currentHealth(workspace);
    if (goal !== "deleted" || workspace.metadata.deletionTimestamp) steps.show(workspace, health);
    if (isAt(goal, workspace, health)) return workspace;
    const patience = patienceWith(goal, health);
    if (patience === undefined) hopefulAt = Date.now();
    else if (Date.now() - hopefulAt >= patience)
      throw new UserError(
        `the workspace ${name} is not ${goal}. ${health.reason}: ${health.message}`,
      );
    if (steps.elapsedMs > timeoutMs)
      throw new UserError(`timed out: ${watched.problem ?? health.message}`);
  }
}

/** Undefined once it is gone. */
function latestOf(written: Workspace, watched: Informer<Workspace>): Workspace | undefined {
  const { uid, resourceVersion } = written.metadata;
  const cached = watched.synced ? watched.get(written.metadata) : written;
  if (cached?.metadata.uid !== uid) return undefined;
  // A list may be served from before our own write.
  return isNewer(resourceVersion, cached.metadata.resourceVersion) ? written : cached;
}

function isAt(goal: Goal, workspace: Workspace, { state }: Health): boolean {
  return goal === "ready" ? state === "ready" : goal === "stopped" && isStopped(workspace);
}

/** Undefined while the workspace may get there by itself. */
function patienceWith(goal: Goal, { state, reason }: Health): number | undefined {
  if (goal === "ready" && HOPELESS.test(reason)) return CACHE_LAG_MS;
  if (goal === "stopped" && (reason === "Paused" || reason === "InvalidSpec")) return 0;
  return goal === "ready" && state === "stalled" ? PATIENCE_MS : undefined;
}

/** On standard error, so that standard output holds only the result. */
class Steps {
  readonly #startedAt = Date.now();
  readonly #shown = new Map<string, string>();

  get elapsedMs(): number {
    return Date.now() - this.#startedAt;
  }

  show(workspace: Workspace, { state, message }: Health): void {
    if (!isSeen(workspace)) {
      if (this.elapsedMs > UNSEEN_HINT_MS) this.#say("", message);
      return;
    }
    const workloads = workspace.metadata.deletionTimestamp ? [] : workspace.status?.workloads;
    for (const it of workloads ?? []) this.#say(it.id, `${it.id}: ${it.state} ${it.message ?? ""}`);
    const isAboutWorkloads = workloads?.some((it) => !["Ready", "Stopped"].includes(it.state));
    if (state === "reconciling" && !isAboutWorkloads) this.#say("", message);
  }

  #say(subject: string, line: string): void {
    if (this.#shown.get(subject) === line) return;
    this.#shown.set(subject, line);
    printError(`${(this.elapsedMs / 1000).toFixed(1).padStart(6)}s  ${line}`.trimEnd());
  }
}
