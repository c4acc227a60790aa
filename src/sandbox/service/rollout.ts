// Whether every replica and router knows of pausing. One of the first release would end a sandbox
// that should pause, and release a resumed one, whose token it cannot derive.

import type { Clock } from "../../lib/clock.ts";
import type { RemoteRouters } from "../../router/control-plane/remote.ts";
import { SandboxError } from "../model/errors.ts";
import type { Replicas } from "../store/replicas.ts";

const RECHECK_MS = 10_000;

export class Rollout {
  #isDone = false;
  #checkedAt = 0;

  constructor(
    readonly replicas: Pick<Replicas, "findFirstRelease">,
    readonly routers: RemoteRouters,
    readonly clock: Clock,
  ) {}

  /** Once it has been, the answer is renewed behind the caller's back, so that a pause stays fast. */
  async requireDone(): Promise<void> {
    if (!this.#isDone) return this.#check();
    if (this.clock.monotonic() - this.#checkedAt > RECHECK_MS) this.#check().catch(() => undefined);
  }

  async #check(): Promise<void> {
    this.#checkedAt = this.clock.monotonic();
    const [replica, router] = await Promise.all([
      this.replicas.findFirstRelease(),
      this.routers.includeFirstRelease(),
    ]);
    this.#isDone = !replica && !router;
    if (this.#isDone) return;
    throw new SandboxError(
      "UNAVAILABLE",
      `Pause and resume wait until davit's upgrade is over: a ${replica ? "replica" : "router"} of the first release still runs.`,
    );
  }
}
