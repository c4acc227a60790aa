// What a part is, and what the process gives it.

import type { z } from "zod";
import type { PolicyRule } from "../kube/builtin.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Informer, InformerOptions } from "../kube/informer.ts";
import type { KubeObject, Resource } from "../kube/resource.ts";
import type { Clock } from "../lib/clock.ts";
import type { Problem } from "../lib/validation.ts";
import type { Config } from "./config/schema.ts";
import type { EventRecorder } from "./controller/events.ts";
import type { Kind } from "./kinds/kind.ts";
import type { Logger } from "./log.ts";

/** The cluster, for as long as `signal` lasts: requests and watches end with it. */
export interface Context {
  readonly config: Config;
  readonly log: Logger;
  readonly signal: AbortSignal;
  readonly kube: KubeClient;
  readonly clock: Clock;
  readonly events: EventRecorder;
  /** Informers with the same kind and selectors are shared. Pass `until` to end one sooner. */
  watch<T extends KubeObject>(
    resource: Resource<T>,
    options?: InformerOptions<T>,
    until?: AbortSignal,
  ): Informer<T>;
}

/** One term as leader. Its client sends nothing once the Lease may have passed to another. */
export interface Leader extends Context {
  /** Throws unless the Lease is surely still ours. Call it before an effect outside Kubernetes. */
  assertLeading(): void;
  /** `drain` runs on a normal stop, before the term ends and the Lease is handed on. */
  onDrain(drain: () => Promise<void>): void;
  /** Runs `start` until it does not throw. Meanwhile `/readyz` names the controller. */
  launch(name: string, start: (leader: Leader) => unknown): void;
  /** Resolves once all have synced. While one cannot, `/readyz` names the controller. */
  awaitSync(name: string, informers: readonly Syncing[], until?: AbortSignal): Promise<void>;
}

export type Syncing = Pick<Informer<KubeObject>, "synced" | "problem" | "whenSynced">;

/** What a part does on every replica. */
export interface RunningPart {
  /** Starts the reconcilers. Called each time this replica gains the Lease, and again if it throws. */
  lead(leader: Leader): void | Promise<void>;
  /** Why this replica should get no traffic, if there is a reason. */
  notReady?(): string | undefined;
  stop?(): Promise<void>;
}

export interface Survey {
  /** Such as `3 sources, 40 mirrors`. */
  readonly summary: string;
  readonly problems: readonly { kind: string; object: string; reason: string; message: string }[];
}

export interface Finding {
  readonly subject: string;
  /** A warning matters only to those who use the feature. */
  readonly verdict: "ok" | "warning" | "failed";
  /** Unless all is well, it ends with the cure. */
  readonly message: string;
}

/** Keep the file that defines one light: its controllers are imported in `start` or later. */
export interface Part<Settings = unknown> {
  /** Its name in `controllers`, and the key of its section in the config file. */
  readonly name: string;
  readonly kinds: readonly Kind[];
  /** The schema of its section, which must accept `{}`. */
  readonly settings?: z.ZodType<Settings>;
  /** It cannot run when davit is confined to `namespaces`. */
  readonly needsWholeCluster?: boolean;
  /** Its rights across the cluster, beyond those to its own kinds, Events and the Lease. */
  rules(settings: Settings): PolicyRule[];
  /** Its further rights in davit's own namespace. */
  ownNamespaceRules?(settings: Settings): PolicyRule[];
  /**
   * For `davit check`: what is wrong with a document that is not of its kinds and yet is its
   * business. Undefined if it is not.
   */
  checkDocument?(document: unknown): Promise<Problem[] | undefined>;
  /** For `davit status`: what it looks after besides its kinds. `namespace` is undefined for all. */
  survey?(kube: KubeClient, config: Config, namespace: string | undefined): Promise<Survey>;
  /** For `davit doctor`: whether the cluster has what it needs. */
  examine?(kube: KubeClient, settings: Settings): Promise<Finding[]>;
  /** Must not wait for the API server. */
  start(context: Context, settings: Settings): RunningPart | Promise<RunningPart>;
}

export const READ = ["get", "list", "watch"];
export const MANAGE = [...READ, "create", "update", "patch", "delete"];

export function allow(
  verbs: readonly string[],
  resource: Pick<Resource, "group" | "plural">,
  subresource?: string,
): PolicyRule {
  const name = subresource ? `${resource.plural}/${subresource}` : resource.plural;
  return { apiGroups: [resource.group], resources: [name], verbs: [...verbs] };
}

/** Runs `start` once an object of one of `kinds` exists, so that an unused part loads no code. */
export function whenUsed(
  leader: Leader,
  name: string,
  kinds: readonly Resource[],
  start: (leader: Leader) => Promise<void>,
): void {
  const used = new AbortController();
  const until = AbortSignal.any([used.signal, leader.signal]);
  const informers = kinds.map((kind) => leader.watch(kind));
  void leader.awaitSync(name, informers, until);
  for (const informer of informers) {
    informer.subscribe(() => {
      if (used.signal.aborted) return;
      used.abort();
      leader.launch(name, start);
    }, until);
  }
}
