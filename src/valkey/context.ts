import type { ObjectStore } from "../objects/store.ts";
import type { InstanceContext } from "./instance/instance.ts";
import type { ServerLinks } from "./servers/links.ts";

/** What the Valkey controllers share for one term as leader. */
export interface ValkeyContext extends InstanceContext {
  readonly links: ServerLinks;
  readonly objects: ObjectStore | undefined;
  /** Each backup or restore under way, with the UID of the instance whose slots must not move. */
  readonly slotHolds: Map<object, string>;
}
