// Sources, and ways to watch what becomes of them.

import { expect } from "bun:test";
import { ConfigMaps, Events, Namespaces } from "../../../src/kube/builtin.ts";
import { KUBEMIRROR as K } from "../../../src/kube/copies.ts";
import type { Resource } from "../../../src/kube/resource.ts";
import type { AnyObject } from "../../../src/mirror/objects.ts";
import { kube } from "../../support/cluster.ts";
import { eventually, eventuallyPasses } from "../../support/eventually.ts";

export {
  KUBEMIRROR as K,
  REFLECTOR as R,
  REPLICATOR as M,
} from "../../../src/kube/copies.ts";

type Texts = Record<string, string>;

/** A home for sources and two targets. `all` is a glob that matches the three. */
export async function scene() {
  const id = `m${crypto.randomUUID().slice(0, 6)}`;
  const add = async (suffix: string, labels?: Texts) =>
    (await kube.create(Namespaces, { metadata: { name: `${id}-${suffix}`, labels } })).metadata
      .name;
  const [home, a, b] = await Promise.all([add("home"), add("a"), add("b")]);
  return { id, home, a, b, add, all: `${id}-*` };
}

export function marked(namespace: string, targets: string, annotations: Texts = {}, labels = {}) {
  return {
    name: "shared",
    namespace,
    labels: { [`${K}enabled`]: "true", ...labels },
    annotations: { [`${K}sync`]: "true", [`${K}target-namespaces`]: targets, ...annotations },
  };
}

export function on(kind: Resource = ConfigMaps, name = "shared") {
  const resource = kind as Resource<AnyObject>;
  const get = (namespace: string) => kube.get(resource, { namespace, name });
  return {
    get,
    create: (metadata: { namespace: string } & Record<string, unknown>, content: object) =>
      kube.create(resource, { metadata: { name, ...metadata }, ...content }),
    patch: (namespace: string, patch: object) => kube.patch(resource, { namespace, name }, patch),
    annotate: (namespace: string, annotations: object) =>
      kube.patch(resource, { namespace, name }, { metadata: { annotations } }),
    remove: async (namespace: string) =>
      kube.delete(resource, await eventually(() => get(namespace))),
    /** Waits until each of these top-level fields is equal. */
    holds: (namespace: string, fields: Record<string, unknown> = {}) =>
      eventually(async () => {
        const object = await get(namespace);
        for (const [key, value] of Object.entries(fields)) expect(object?.[key]).toEqual(value);
        return object;
      }),
    gone: (namespace: string) => eventually(async () => !(await get(namespace))),
    status: (namespace: string, status: string) =>
      eventuallyPasses(async () =>
        expect((await get(namespace))?.metadata.annotations?.[`${K}sync-status`]).toBe(status),
      ),
  };
}

export function warning(namespace: string, reason: string, containing = ""): Promise<string> {
  return eventually(
    async () =>
      (await kube.list(Events, { namespace })).find(
        (event) => event.reason === reason && event.message?.includes(containing),
      )?.message,
  );
}
