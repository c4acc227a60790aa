import { ConfigMaps, type Namespace } from "../../../src/kube/builtin.ts";
import { KUBEMIRROR as K } from "../../../src/kube/copies.ts";
import { keyOf, refOf } from "../../../src/kube/resource.ts";
import type { AnyObject, Texts } from "../../../src/mirror/objects.ts";
import { Policy } from "../../../src/mirror/plan/policy.ts";
import { readSource, selectTargets } from "../../../src/mirror/plan/source.ts";
import { DIALECT_NAMES, mirrorSettings } from "../../../src/mirror/settings.ts";

export function policyWith(settings = {}): Policy {
  const all = mirrorSettings.parse({ dialects: DIALECT_NAMES, ...settings });
  return new Policy(ConfigMaps, all, "davit-system");
}

export function object(key: string, annotations: Texts = {}, labels: Texts = {}): AnyObject {
  const assigned = { uid: key, resourceVersion: "1", creationTimestamp: "2026-01-01T00:00:00Z" };
  const metadata = { ...refOf(key), ...assigned, annotations, labels };
  return { apiVersion: "v1", kind: "ConfigMap", metadata };
}

export function source(targets: string, annotations: Texts = {}): AnyObject {
  const marks = { [`${K}sync`]: "true", [`${K}target-namespaces`]: targets, ...annotations };
  return object("home/x", marks, { [`${K}enabled`]: "true", team: "red" });
}

export function namespace(name: string, labels: Texts = {}): Namespace {
  return object(name, {}, labels);
}

export async function plan(of: AnyObject, namespaces: Namespace[], policy = policyWith()) {
  const read = readSource(keyOf(of.metadata), of, policy);
  return { ...read, ...(await selectTargets(read, namespaces, policy, () => false)) };
}
