import type { InstanceContext } from "./instance/instance.ts";
import type { ServerLinks } from "./servers/links.ts";

/** What the Valkey controllers share for one term as leader. */
export interface ValkeyContext extends InstanceContext {
  readonly links: ServerLinks;
}
