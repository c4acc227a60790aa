// The state of mirroring, worked out from the cluster by the controllers' own decisions.

import { type Namespace, Namespaces } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import { discover } from "../../kube/discovery.ts";
import { keyOf, type Resource, refOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Config } from "../../runtime/config/schema.ts";
import type { Survey } from "../../runtime/part.ts";
import { SourceIndex } from "../controllers/ledger.ts";
import { MIRROR_SELECTOR, SOURCE_SELECTOR } from "../dialects/kubemirror.ts";
import { BadInput } from "../errors.ts";
import { chooseKinds, hasAny, notNamed } from "../kinds/choice.ts";
import { kindNameOf } from "../kinds/names.ts";
import { recordOf } from "../marks.ts";
import type { MirrorFinding } from "../model.ts";
import type { AnyObject } from "../objects.ts";
import { copyFor } from "../plan/copy.ts";
import { decideMirror, type MirrorStep, sourceOf, type TargetFinding } from "../plan/decide.ts";
import { isSourceKey, Policy } from "../plan/policy.ts";
import { readSource, selectTargets } from "../plan/source.ts";
import type { MirrorSettings } from "../settings.ts";
import { type Hint, hintsFor } from "./hints.ts";

export interface SourceStatus {
  readonly kind: string;
  readonly source: string;
  readonly dialects: readonly string[];
  /** Each `namespace/name` that it is pushed to or pulled into. */
  readonly targets: { readonly target: string; readonly upToDate: boolean }[];
}

export interface MirrorProblem extends MirrorFinding {
  readonly kind: string;
  readonly source?: string | undefined;
  readonly target?: string | undefined;
}

export interface MirrorStatus {
  readonly sources: readonly SourceStatus[];
  readonly problems: readonly MirrorProblem[];
}

export function settingsIn(config: Config): MirrorSettings {
  return config.settings.mirror as MirrorSettings;
}

/** With `namespace`, only what has its source or a target there. */
export async function mirrorStatus(
  kube: KubeClient,
  config: Config,
  namespace?: string,
): Promise<MirrorStatus> {
  const settings = settingsIn(config);
  const namespaces = await kube.list(Namespaces, { metadataOnly: true });
  const choice = chooseKinds(settings, await discover(kube));
  const sources: SourceStatus[] = [];
  const problems: MirrorProblem[] = [...choice.problems].map(([kind, it]) => ({ kind, ...it }));
  for (const resource of [...choice.allowed, ...choice.withheld]) {
    const kind = kindNameOf(resource);
    try {
      if (choice.allowed.includes(resource)) {
        const policy = new Policy(resource, settings, config.namespace);
        const status = await statusOfKind(kube, policy, namespaces);
        sources.push(...status.sources);
        for (const problem of status.problems) problems.push(problem);
      } else if (await hasAny(kube, resource, SOURCE_SELECTOR)) {
        problems.push({ kind, ...notNamed(resource) });
      }
    } catch (error) {
      problems.push({ kind, reason: "KindUnreadable", message: messageOf(error) });
    }
  }
  const isHere = (key?: string) => !namespace || key?.startsWith(`${namespace}/`);
  return {
    sources: sources.filter(
      (it) => isHere(it.source) || it.targets.some((to) => isHere(to.target)),
    ),
    problems: problems.filter(
      (it) => !(it.source ?? it.target) || [it.source, it.target].some(isHere),
    ),
  };
}

/** For `davit status`. */
export async function survey(
  kube: KubeClient,
  config: Config,
  namespace?: string,
): Promise<Survey> {
  try {
    const { sources, problems } = await mirrorStatus(kube, config, namespace);
    const mirrors = sources.flatMap(({ targets }) => targets).filter((it) => it.upToDate).length;
    const count = (n: number, noun: string) => `${n} ${noun}${n === 1 ? "" : "s"}`;
    return {
      summary: `${count(sources.length, "source")}, ${count(mirrors, "mirror")}`,
      problems: problems.map(({ kind, source, target, reason, message }) => {
        return { kind, object: source ?? target ?? "", reason, message };
      }),
    };
  } catch (error) {
    if (!namespace || !hasStatus(error, 403)) throw error;
    return { summary: "unknown without the right to list namespaces", problems: [] };
  }
}

async function statusOfKind(
  kube: KubeClient,
  policy: Policy,
  namespaces: readonly Namespace[],
): Promise<MirrorStatus> {
  const resource = policy.resource as Resource<AnyObject>;
  const kind = kindNameOf(resource);
  const objects = await listMetadata(kube, policy);
  const sources = await readSources(kube, policy, objects, namespaces);
  const { statuses, problems, targets } = summarize(sources, policy);
  for (const [key, object] of objects) {
    if (policy.mirrorMarkOf(object)) targets.add(key);
    problems.push(...hintsFor(object, policy).map((it) => ({ kind, source: key, ...worded(it) })));
  }
  const places = new Map(namespaces.map((it) => [it.metadata.name, it]));
  for (const key of [...targets].sort()) {
    const { namespace = "", name } = refOf(key);
    const existing =
      objects.get(key) ?? (policy.seesAll ? undefined : await kube.get(resource, refOf(key)));
    const situation = {
      target: { namespace, name },
      namespace: places.get(namespace),
      existing,
      owner: sources.get((existing && policy.mirrorMarkOf(existing)?.source) ?? ""),
      pushingSources: sources.pushingTo(key),
    };
    const { step, findings } = decideMirror(situation, policy);
    const lag = step && lagOf(key, step, existing, policy);
    const all = lag ? [...findings, lag] : findings;
    for (const finding of all) problems.push({ kind, target: key, ...finding });
    for (const source of new Set([sourceOf(step), ...all.map((it) => it.source)])) {
      const upToDate = all.every((it) => it.source !== source);
      statuses.get(source ?? "")?.targets.push({ target: key, upToDate });
    }
  }
  return { sources: [...statuses.values()], problems };
}

function worded({ reason, path: [, , key], message }: Hint): MirrorFinding {
  return { reason, message: key ? `${String(key)}: ${message}` : message };
}

/** What the sources say of themselves, before any target is looked at. */
function summarize(sources: SourceIndex, policy: Policy) {
  const kind = kindNameOf(policy.resource);
  const statuses = new Map<string, SourceStatus>();
  const problems: MirrorProblem[] = [];
  const targets = new Set<string>();
  for (const source of sources.list()) {
    const { key, object, problem, skipped } = source;
    const dialects = object ? policy.dialectsOf(object).map(({ name }) => name) : [];
    if (dialects.length === 0 || source.state === "gone") continue;
    const at = (namespace: string) => `${namespace}/${refOf(key).name}`;
    statuses.set(key, { kind, source: key, dialects, targets: [] });
    if (problem) problems.push({ kind, source: key, ...problem });
    for (const [name, why] of skipped)
      problems.push({ kind, source: key, target: at(name), ...why });
    for (const name of source.targets.keys()) targets.add(at(name));
  }
  return { statuses, problems, targets };
}

async function listMetadata(kube: KubeClient, policy: Policy): Promise<Map<string, AnyObject>> {
  const objects = new Map<string, AnyObject>();
  for (const labelSelector of policy.seesAll ? [undefined] : [SOURCE_SELECTOR, MIRROR_SELECTOR]) {
    for (const object of await kube.list(policy.resource, { metadataOnly: true, labelSelector }))
      objects.set(keyOf(object.metadata), object as AnyObject);
  }
  return objects;
}

async function readSources(
  kube: KubeClient,
  policy: Policy,
  objects: ReadonlyMap<string, AnyObject>,
  namespaces: readonly Namespace[],
): Promise<SourceIndex> {
  const sources = new SourceIndex();
  for (const [at, object] of objects) {
    const key = policy.dialectsOf(object).length > 0 ? at : policy.mirrorMarkOf(object)?.source;
    if (!key || !isSourceKey(key) || sources.get(key)) continue;
    const { namespace, name } = refOf(key);
    const whole = policy.whyNotFrom(namespace)
      ? objects.get(key)
      : await kube.get(policy.resource as Resource<AnyObject>, { namespace, name });
    const source = readSource(key, whole, policy);
    const selection = await selectTargets(source, namespaces, policy, (target) => {
      const existing = objects.get(`${target}/${name}`);
      return existing !== undefined && policy.mirrorMarkOf(existing)?.source === key;
    });
    sources.set(key, { ...source, ...selection });
  }
  return sources;
}

/** What the controllers have yet to do about a target, if anything. */
function lagOf(
  key: string,
  step: MirrorStep,
  existing: AnyObject | undefined,
  policy: Policy,
): TargetFinding | undefined {
  const source = sourceOf(step);
  if (step.kind === "withdraw")
    return {
      source,
      reason: "NotRemoved",
      message: `${key} is no longer wanted and is still there`,
    };
  try {
    if (copyFor(step.order, policy).hash === (existing && recordOf(existing)?.hash))
      return undefined;
  } catch (error) {
    if (!(error instanceof BadInput)) throw error;
    return { source, reason: "TransformFailed", message: `${key}: ${error.message}` };
  }
  const [reason, state] = existing ? ["OutOfDate", "is behind"] : ["Missing", "is missing"];
  return { source, reason, message: `${key} ${state}; if that lasts, see the source's Events` };
}
