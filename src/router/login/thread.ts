// Runs the login thread, keeps it current, and replaces it if it dies.

import { backoffMs } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { RouterThread } from "../threads/router-thread.ts";
import type {
  LoginMainCalls,
  LoginSettings,
  LoginThreadCalls,
  LoginUpdate,
  Site,
} from "./protocol.ts";

/** Everything that the thread is to know. */
export interface LoginView extends LoginUpdate {
  readonly sites: ReadonlyMap<string, Site>;
}

export class LoginThread {
  /** Why it is not listening. */
  problem: string | undefined = "the login router is starting";
  port = 0;
  #view: LoginView = { sites: new Map(), key: undefined, freshUntil: 0 };
  #thread: RouterThread<LoginThreadCalls, LoginMainCalls> | undefined;
  #isStopping = false;

  constructor(
    readonly settings: LoginSettings,
    readonly main: LoginMainCalls,
  ) {
    void this.#keepAlive();
  }

  /** Sends what has changed, and resolves once the thread has taken it in. */
  async show(view: LoginView): Promise<void> {
    const before = this.#view.sites;
    this.#view = view;
    const sites = new Map<string, Site | undefined>();
    if (view.sites !== before) {
      for (const host of before.keys()) if (!view.sites.has(host)) sites.set(host, undefined);
      for (const [host, site] of view.sites)
        if (!Bun.deepEquals(site, before.get(host))) sites.set(host, site);
    }
    // A thread that fails to answer has ended, and its successor starts with the whole view.
    await this.#thread?.calls.call("apply", { ...view, sites }).catch(() => undefined);
  }

  async drain(): Promise<void> {
    this.#isStopping = true;
    await this.#thread?.calls.call("drain").catch(() => undefined);
    await this.#thread?.stop("davit is stopping");
  }

  async #keepAlive(): Promise<void> {
    for (let failures = 1; !this.#isStopping; failures++) {
      const thread = new RouterThread<LoginThreadCalls, LoginMainCalls>(
        "router/login/login.worker",
        this.main,
      );
      this.#thread = thread;
      try {
        this.port = await thread.calls.call("start", this.settings, this.#view);
        this.problem = undefined;
        failures = 0;
      } catch (error) {
        void thread.stop(messageOf(error));
      }
      const reason = await thread.ended;
      if (this.#isStopping) return;
      const problem = `the login router is down: ${reason}`;
      if (problem !== this.problem)
        this.main.log("error", { reason }, "The login router ended, and is being restarted");
      this.problem = problem;
      await Bun.sleep(backoffMs(failures, 100, 5000));
    }
  }
}
