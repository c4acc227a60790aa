// Saves rendering a whole registry again when only the state of a Pod has changed.
import { Deployments } from "../../kube/builtin.ts";
import type { KubeObject } from "../../kube/resource.ts";
import type { Observed } from "../observed.ts";
import type { Rendered } from "./render.ts";

export class RenderMemo {
  readonly #last = new Map<string, { inputs: string[]; rendered: Rendered[] }>();

  /** `version` must change whenever the spec does. */
  get(key: string, version: string, seen: Observed, render: () => Rendered[]): Rendered[] {
    // The caches move a changed object to the end of their lists.
    const inputs = [version, ...[...seen.objects, ...seen.secrets.values()].map(stampOf).sort()];
    const last = this.#last.get(key);
    if (last && Bun.deepEquals(last.inputs, inputs)) return last.rendered;
    const rendered = render();
    this.#last.set(key, { inputs, rendered });
    return rendered;
  }

  forget(key: string): void {
    this.#last.delete(key);
  }
}

/** A Deployment's status follows its Pods, and nothing is rendered from it. */
function stampOf({ kind, metadata: { uid, generation, resourceVersion } }: KubeObject): string {
  return `${uid} ${kind === Deployments.kind ? generation : resourceVersion}`;
}
