// An instance's controller is the only one that changes its servers. This carries what it did for
// each user to the users' controller. It is rebuilt by the instance's next pass.
import { EventEmitter } from "node:events";
import type { Health } from "../../runtime/controller/conditions.ts";

export interface UserReport {
  readonly generation: number | undefined;
  readonly health: Health;
  /** The connection Secret, once its password works on every server. */
  readonly connection?: Record<string, string>;
  /** The user is being deleted, and no server has it any more. */
  readonly isRemoved?: boolean;
}

/** By the UID of each ValkeyUser. */
export type Reports = ReadonlyMap<string, UserReport>;

export class UserReports extends EventEmitter<{ change: [instance: string] }> {
  readonly #byInstance = new Map<string, Reports>();

  get(instance: string, uid: string): UserReport | undefined {
    return this.#byInstance.get(instance)?.get(uid);
  }

  set(instance: string, reports: Reports | undefined): void {
    const before = this.#byInstance.get(instance);
    if (reports) this.#byInstance.set(instance, reports);
    else this.#byInstance.delete(instance);
    if (!reports || !Bun.deepEquals(before, reports)) this.emit("change", instance);
  }
}
