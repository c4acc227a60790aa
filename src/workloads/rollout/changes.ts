// A whole rollout as a list for people to read. It names fields, and never their values.

import { Deployments, PersistentVolumeClaims } from "../../kube/builtin.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/resource.ts";
import { hasStatus, isRefusal } from "../../kube/transport.ts";
import { inParallel } from "../../lib/parallel.ts";
import { marked } from "../../runtime/ownership/apply.ts";
import { contains } from "../../runtime/ownership/compare.ts";
import { contentOf, driftOf } from "../../runtime/ownership/drift.ts";
import type { Owner } from "../../runtime/ownership/marks.ts";
import { endOf, type Job, Jobs } from "../jobs.ts";
import { dependsOnOf, type Manifest, type Observed, workloadOf } from "../observed.ts";
import type { Rendered } from "../render/render.ts";
import { disposableWith } from "../render/volumes.ts";
import { isMap } from "../spec/check.ts";
import { takeoverAdvice } from "./claims.ts";
import { unwanted } from "./plan.ts";
import { revisionOf } from "./progress.ts";

const DRY_RUNS_AT_ONCE = 8;

export interface PlannedChange {
  readonly workload: string;
  readonly operation: "create" | "update" | "delete" | "retain" | "noop" | "conflict";
  readonly kind: string;
  readonly name: string;
  readonly impact: "none" | "interrupts-service" | "deletes-data";
  readonly detail: string;
  readonly dependsOn: readonly string[];
}

type Effect = Pick<PlannedChange, "operation" | "impact" | "detail">;

const effect = (
  operation: PlannedChange["operation"],
  detail = "",
  impact: PlannedChange["impact"] = "none",
): Effect => ({ operation, impact, detail });

/** By manifest, the stored object as the API server would have it afterwards; null if unchanged. */
export type Forecast = ReadonlyMap<Manifest, KubeObject | null>;

/** From dry runs. It leaves out what the API server refuses, as it does for one who may only read. */
export async function forecastOf(
  kube: KubeClient,
  rendered: readonly Rendered[],
  seen: Observed,
  owner: Owner,
): Promise<Forecast> {
  const forecast = new Map<Manifest, KubeObject | null>();
  const manifests = rendered.flatMap((item) => [...item.supporting, ...item.runtime]);
  await inParallel(manifests, DRY_RUNS_AT_ONCE, async (manifest) => {
    const { resource, draft } = manifest;
    const live = seen.get(resource, draft.metadata.name);
    if (!live || resource === Jobs) return;
    try {
      const drift = await driftOf(kube, resource, live, marked(resource, draft, owner), {
        ownsLists: true,
      });
      forecast.set(manifest, drift ?? null);
    } catch (error) {
      // 404 and 409: the object has changed since it was listed.
      if (!isRefusal(error) && !hasStatus(error, 404, 409)) throw error;
    }
  });
  return forecast;
}

/** Dependencies come first. `strangers` are the objects in the namespace that are not the owner's. */
export function changesOf(
  rendered: readonly Rendered[],
  seen: Observed,
  { owner, strangers, forecast }: { owner: Owner; strangers: Observed; forecast?: Forecast },
): PlannedChange[] {
  const listed = new Set<string>();
  const isFirst = ({ resource, draft }: Manifest) =>
    listed.size < listed.add(`${resource.kind}/${draft.metadata.name}`).size;
  const wanted = rendered.flatMap((item) =>
    [...item.supporting, ...item.runtime].filter(isFirst).map((manifest): PlannedChange => {
      const { resource, draft } = manifest;
      const { name } = draft.metadata;
      const stranger = strangers.get(resource, name);
      const what = stranger
        ? effect(
            "conflict",
            resource === PersistentVolumeClaims
              ? takeoverAdvice(stranger, owner)
              : "exists and belongs to something else",
          )
        : effectOf(manifest, item, seen, { owner, forecast });
      return {
        workload: item.workload.id,
        kind: resource.kind,
        name,
        ...what,
        dependsOn: item.dependencies,
      };
    }),
  );
  const removed = unwanted(rendered, seen).map((object) =>
    changeTo(
      object,
      object.kind === PersistentVolumeClaims.kind
        ? effect("retain", "no longer used; its data is kept")
        : removal(object),
    ),
  );
  return [...wanted, ...removed];
}

/** What deleting the owner does. */
export function changesOfDestroy(
  seen: Observed,
  owner: Owner,
  workloads: unknown,
  stackVolumes?: unknown,
): PlannedChange[] {
  const isDisposable = disposableWith(owner, workloads, stackVolumes);
  const others = seen.objects.filter(({ kind }) => kind !== PersistentVolumeClaims.kind);
  const volumes = seen.all(PersistentVolumeClaims).map((claim) => {
    const size = claim.spec?.resources?.requests?.storage;
    return changeTo(
      claim,
      isDisposable(claim) ? effect("delete", size, "deletes-data") : effect("retain", size),
    );
  });
  return [...others.map((object) => changeTo(object, removal(object))), ...volumes];
}

function changeTo(object: KubeObject, what: Effect): PlannedChange {
  const { kind, metadata } = object;
  const dependsOn = dependsOnOf({ metadata });
  return { workload: workloadOf(object), kind, name: metadata.name, ...what, dependsOn };
}

function removal({ kind }: KubeObject): Effect {
  const serves = !["ConfigMap", "Secret", Jobs.kind].includes(kind);
  return effect("delete", "", serves ? "interrupts-service" : "none");
}

function effectOf(
  manifest: Manifest,
  item: Rendered,
  seen: Observed,
  { owner, forecast }: { owner: Owner; forecast: Forecast | undefined },
): Effect {
  const { resource, draft } = manifest;
  const live = seen.get(resource, draft.metadata.name);
  const wait = item.runtime.includes(manifest) ? item.waits[0] : undefined;
  if (resource === Jobs) return effectOnJob(live as Job | undefined, item);
  if (!live) return effect("create", resource === Deployments ? wait?.message : "");
  if (wait) return effect("noop", resource === Deployments ? `left as it is: ${wait.message}` : "");
  const answer = forecast?.get(manifest);
  const wanted = answer ? contentOf(answer) : withoutZeros(marked(resource, draft, owner));
  if (answer === null || (!answer && contains(live, wanted))) return effect("noop");
  if (resource.kind === "Secret") return effect("update", "values hidden");
  if (resource.kind === "ConfigMap") return effect("update", "files");

  const fields = [...new Set(differingFields(live, wanted))];
  if (resource === Deployments) return effectOnPods(item, seen, fields);
  const interrupts = resource !== PersistentVolumeClaims && fields.length > 0;
  return effect(
    "update",
    fields.join(", ") || "metadata",
    interrupts ? "interrupts-service" : "none",
  );
}

function effectOnJob(live: Job | undefined, { replicas, waits }: Rendered): Effect {
  if (endOf(live) === "Failed") return effect("create", "has failed, and runs again");
  return live || replicas === 0
    ? effect("noop")
    : effect("create", waits[0]?.message ?? "runs once");
}

function effectOnPods(item: Rendered, seen: Observed, fields: readonly string[]): Effect {
  const running = seen.get(Deployments, item.name);
  const rolls = revisionOf(running) !== item.revision || fields.some((it) => it !== "replicas");
  const interrupts = (running?.spec?.replicas ?? 0) > 0 && (rolls || item.replicas === 0);
  const detail = fields.join(", ") || (rolls ? "restarts with new values or settings" : "metadata");
  return effect("update", detail, interrupts ? "interrupts-service" : "none");
}

/** The server may drop a spec's zero values, which matters when it cannot be asked. */
function withoutZeros(draft: object): object {
  const isZero = (value: unknown) => !value || (isMap(value) && Object.keys(value).length === 0);
  const spec = JSON.stringify((draft as { spec?: object }).spec, (key, value) =>
    isZero(value) && key !== "replicas" ? undefined : value,
  );
  return { ...draft, spec: spec && JSON.parse(spec) };
}

const NESTING = /^(spec|template|containers|\d+)$/;

function differingFields(live: unknown, wanted: object): string[] {
  return Object.entries(wanted).flatMap(([field, value]) => {
    const present = (live as Record<string, unknown> | undefined)?.[field];
    if (field === "metadata" || contains(present, value, field)) return [];
    const isNested = NESTING.test(field) && (isMap(value) || Array.isArray(value));
    return isNested ? differingFields(present, value) : [field];
  });
}
