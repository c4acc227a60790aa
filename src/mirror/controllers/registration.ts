// One kind's two controllers. A half is registered once its watch has listed the kind.

import type { Informer } from "../../kube/informer.ts";
import { MIRROR_SELECTOR, SOURCE_SELECTOR } from "../dialects/kubemirror.ts";
import type { AnyObject } from "../objects.ts";
import { type KindContext, Ledger, MirrorIndex, SourceIndex } from "./ledger.ts";
import type { RegistrationState } from "./metrics.ts";
import { MirrorController } from "./mirror-controller.ts";
import { SourceController } from "./source-controller.ts";

export class Registration {
  readonly context: KindContext;
  state: RegistrationState = "not-registered";
  readonly #stop = new AbortController();
  readonly #informers: Informer<AnyObject>[] = [];

  constructor(context: Omit<KindContext, "until" | "sources" | "mirrors" | "ledger">) {
    const until = AbortSignal.any([context.leader.signal, this.#stop.signal]);
    this.context = {
      ...context,
      until,
      sources: new SourceIndex(),
      mirrors: new MirrorIndex(),
      ledger: new Ledger(),
    };
  }

  /** Why a watch that was working is not. */
  get problem(): string | undefined {
    return this.#informers.find(({ problem }) => problem)?.problem;
  }

  /** Starts the halves that are missing. If one fails, the one before it keeps running. */
  async complete(): Promise<void> {
    if (this.state === "not-registered") {
      new SourceController(this.context, await this.#watch(SOURCE_SELECTOR));
      this.state = "source-only";
    }
    if (this.state === "source-only") {
      new MirrorController(this.context, await this.#watch(MIRROR_SELECTOR));
      this.state = "fully-registered";
    }
  }

  stop(): void {
    this.#stop.abort();
  }

  async #watch(labelSelector: string): Promise<Informer<AnyObject>> {
    const { leader, resource, policy, until } = this.context;
    const failed = new AbortController();
    const options = policy.seesAll ? { metadataOnly: true } : { metadataOnly: true, labelSelector };
    const informer = leader.watch(resource, options, AbortSignal.any([until, failed.signal]));
    await informer.whenSettled();
    if (!informer.synced) {
      failed.abort();
      throw new Error(informer.problem ?? "stopped");
    }
    this.#informers.push(informer);
    return informer;
  }
}
