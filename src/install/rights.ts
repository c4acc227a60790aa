// What davit's service accounts may do: what the parts that are switched on need, and no more.

import { Events, Leases, type PolicyRule } from "../kube/builtin.ts";
import type { Config } from "../runtime/config/schema.ts";
import { allow, type Part, READ } from "../runtime/part.ts";

export interface Rights {
  readonly cluster: PolicyRule[];
  readonly ownNamespace: PolicyRule[];
}

/** What the runtime itself needs, whichever parts run. */
export const RUNTIME_RIGHTS: Rights = {
  cluster: [allow(["create"], Events)],
  ownNamespace: [allow(["get", "create", "update"], Leases)],
};

export function rightsOf<Settings>(part: Part<Settings>, settings: Settings): Rights {
  const ofKinds = part.kinds.flatMap((kind) => [
    allow([...READ, "patch"], kind),
    allow(["patch"], kind, "status"),
  ]);
  return {
    cluster: [...ofKinds, ...part.rules(settings)],
    ownNamespace: part.ownNamespaceRules?.(settings) ?? [],
  };
}

export function rightsFor(
  parts: readonly Part[],
  config: Pick<Config, "controllers" | "settings">,
): Rights {
  const running = parts.filter(({ name }) => config.controllers.includes(name));
  const all = [
    RUNTIME_RIGHTS,
    ...running.map((part) => rightsOf(part, config.settings[part.name])),
  ];
  return {
    cluster: all.flatMap(({ cluster }) => cluster),
    ownNamespace: all.flatMap(({ ownNamespace }) => ownNamespace),
  };
}
