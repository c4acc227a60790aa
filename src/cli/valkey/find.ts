// Finds an instance by its name alone.

import type { KubeClient } from "../../kube/client.ts";
import type { Ref, Resource } from "../../kube/resource.ts";
import { UserError } from "../../lib/errors.ts";
import type { DataInstance } from "../../valkey/backup/visit.ts";
import { ValkeyClusters } from "../../valkey/cluster/kind.ts";
import { ValkeyFailovers } from "../../valkey/failover/kind.ts";
import { ValkeySentinels } from "../../valkey/sentinel/kind.ts";
import { type ClusterFlags, openCluster } from "../cluster-options.ts";
import type { AnyValkey } from "./status.ts";

const KINDS = [ValkeyClusters, ValkeyFailovers, ValkeySentinels] as Resource<AnyValkey>[];

export type Found = ReturnType<typeof handleOn>;

export async function lookUp(kube: KubeClient, ref: Ref): Promise<Found | undefined> {
  const all = await Promise.all(KINDS.map((kind) => kube.get(kind, ref)));
  // Of two with one name, only the first has servers.
  const object = all.find((it) => it?.status?.nodes) ?? all.find(Boolean);
  return object && handleOn(kube, KINDS[all.indexOf(object)] as Resource<AnyValkey>, object);
}

export async function find(name: string, options: ClusterFlags): Promise<Found> {
  const { kube, namespace } = openCluster(options);
  const found = await lookUp(kube, { namespace, name });
  if (found) return found;
  throw new UserError(`there is no Valkey instance ${name} in the namespace ${namespace}`);
}

export function withData({ object }: Found): DataInstance {
  if (object.kind !== ValkeySentinels.kind) return object as DataInstance;
  throw new UserError(`${object.metadata.name} is a ValkeySentinel, which holds no data`);
}

function handleOn(kube: KubeClient, kind: Resource<AnyValkey>, object: AnyValkey) {
  return {
    kube,
    kind,
    object,
    read: () => kube.get(kind, object.metadata),
    annotate(key: string, value: string | null): Promise<AnyValkey> {
      if (object.spec.paused || object.spec.suspend)
        throw new UserError(
          `${object.metadata.name} is ${object.spec.paused ? "paused" : "suspended"}`,
        );
      return kube.patch(kind, object.metadata, {
        metadata: { uid: object.metadata.uid, annotations: { [key]: value } },
      });
    },
  };
}
