// What can be said of mirroring with rights in one namespace only: what is marked there, and how.

import type { KubeClient } from "../../kube/client.ts";
import { discover } from "../../kube/discovery.ts";
import { keyOf } from "../../kube/resource.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Config } from "../../runtime/config/schema.ts";
import { chooseKinds } from "../kinds/choice.ts";
import { kindNameOf } from "../kinds/names.ts";
import type { AnyObject } from "../objects.ts";
import { Policy } from "../plan/policy.ts";
import { readSource } from "../plan/source.ts";
import { settingsIn } from "./survey.ts";

export interface LocalMark {
  readonly kind: string;
  readonly object: string;
  /** Left out for a source. */
  readonly mirrorOf?: string | undefined;
  readonly problem?: string | undefined;
}

async function marksIn(kube: KubeClient, policy: Policy, namespace: string): Promise<LocalMark[]> {
  const kind = kindNameOf(policy.resource);
  const objects = (await kube.list(policy.resource, { namespace })) as AnyObject[];
  return objects.flatMap((it): LocalMark[] => {
    const object = keyOf(it.metadata);
    const mark = policy.mirrorMarkOf(it);
    if (mark) return [{ kind, object, mirrorOf: mark.source }];
    if (policy.dialectsOf(it).length === 0) return [];
    return [{ kind, object, problem: readSource(object, it, policy).problem?.message }];
  });
}

export async function mirroringIn(
  kube: KubeClient,
  config: Config,
  namespace: string,
): Promise<LocalMark[]> {
  const settings = settingsIn(config);
  const marks: LocalMark[] = [];
  for (const resource of chooseKinds(settings, await discover(kube)).allowed) {
    const policy = new Policy(resource, settings, config.namespace);
    const found = await marksIn(kube, policy, namespace).catch((error: unknown) => [
      { kind: kindNameOf(resource), object: "", problem: messageOf(error) },
    ]);
    marks.push(...found);
  }
  return marks;
}
