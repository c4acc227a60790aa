import {
  PersistentVolumeClaims,
  PodDisruptionBudgets,
  Pods,
  Secrets,
  Services,
  StatefulSets,
} from "../kube/builtin.ts";
import { allow, type Part, READ, whenUsed } from "../runtime/part.ts";
import { ValkeyBackups } from "./backup/kind.ts";
import "./backup/metrics.ts";
import { ValkeyClusters } from "./cluster/kind.ts";
import { ValkeyFailovers } from "./failover/kind.ts";
import { ValkeySentinels } from "./sentinel/kind.ts";
import type { ValkeySettings } from "./settings.ts";
import { valkeySettings } from "./settings.ts";
import { ValkeyUsers } from "./users/kind.ts";

const kinds = [ValkeyClusters, ValkeyFailovers, ValkeySentinels, ValkeyUsers, ValkeyBackups];
const APPLY = [...READ, "create", "patch"];

export const valkeyPart: Part<ValkeySettings> = {
  name: "valkey",
  kinds,
  settings: valkeySettings,
  rules: () => [
    ...[Pods, Services, StatefulSets, PodDisruptionBudgets].map((resource) =>
      allow([...APPLY, "delete"], resource),
    ),
    allow(["create"], Pods, "eviction"),
    allow(APPLY, Secrets),
    allow([...READ, "patch", "delete"], PersistentVolumeClaims),
    allow(["create", "patch", "delete"], ValkeySentinels),
    allow(["create", "delete"], ValkeyBackups),
    allow(["get", "create", "patch"], { group: "cert-manager.io", plural: "certificates" }),
  ],
  async checkDocument(document) {
    const { kind, spec } = (document ?? {}) as { kind?: unknown; spec?: unknown };
    if (kind !== ValkeyClusters.kind && kind !== ValkeyFailovers.kind) return undefined;
    const { ownedKeys } = await import("./config/settings.ts");
    return ownedKeys(spec ?? {}).map((key) => ({
      path: ["spec", "config", key],
      message: "is set by davit",
    }));
  },
  start: (_context, values) => ({
    lead(leader) {
      whenUsed(leader, "valkey", kinds, async (own) => {
        const { startControllers } = await import("./controllers.ts");
        startControllers(own, values);
      });
    },
  }),
};
