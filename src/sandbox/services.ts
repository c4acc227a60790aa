import type { Informer } from "../kube/informer.ts";
import type { Context } from "../runtime/part.ts";
import type { LocalActivity } from "./activity.ts";
import type { SandboxPool, SandboxTemplate } from "./kinds.ts";
import type { PodWriter } from "./pod-writer.ts";
import type { Routing } from "./routing.ts";
import type { SandboxSettings } from "./settings.ts";

/** What the claims, the APIs and the leader's controllers share on one replica. */
export interface Services extends Routing {
  readonly context: Context;
  readonly settings: SandboxSettings;
  readonly pools: Informer<SandboxPool>;
  readonly templates: Informer<SandboxTemplate>;
  readonly writer: PodWriter;
  readonly activity: LocalActivity;
}
