// The main thread's side of the login router: it feeds the thread, and makes its two writes.

import { type EndpointSlice, EndpointSlices, type Service } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { hasStatus } from "../../kube/transport.ts";
import type { Identity, LoginSettings, Site } from "../../router/login/protocol.ts";
import { LoginThread } from "../../router/login/thread.ts";
import type { Context } from "../../runtime/part.ts";
import { type Workspace, WorkspaceDeployments } from "../kinds.ts";
import { LoginKey } from "./key.ts";
import { isAsleep, KEY_SECRET, LOGIN_LABEL, wakePatch } from "./marks.ts";
import { sitesOf } from "./sites.ts";
import { annotationOf, holderOf } from "./tickets.ts";

/** After this, an owner may have been removed or a Pod's IP passed on. A watch lasts 30 s. */
const MAX_STALENESS_MS = 120_000;
const CONFIRM_EVERY_MS = 1000;
const BATCH_MS = 20;
/** A link may be opened before this replica's cache shows its ticket. */
const TICKET_WAIT_MS = 2000;
const TICKET_POLL_MS = 50;

export class LoginRouter {
  readonly #workspaces: Informer<Workspace>;
  readonly #slices: Informer<EndpointSlice>;
  readonly #key: LoginKey;
  readonly #thread: LoginThread;
  readonly #waking = new Set<string>();
  #sites = new Map<string, Site>();
  #isBehind = false;

  constructor(
    readonly context: Context,
    settings: LoginSettings,
    readonly services: Informer<Service>,
  ) {
    const { clock, log, signal } = context;
    this.#workspaces = context.watch(WorkspaceDeployments);
    this.#slices = context.watch(EndpointSlices, { labelSelector: LOGIN_LABEL });
    this.#key = new LoginKey(context);
    this.#thread = new LoginThread(settings, {
      redeem: (workspace, ticket) => this.#redeem(workspace, ticket),
      wake: (workspace) => void this.#wake(workspace),
      log: (level, fields, message) => log[level](fields, message),
    });
    for (const informer of this.#informers) informer.subscribe(() => this.#refresh(), signal);
    const confirm = async () => {
      await this.#key.provide().catch((err) => log.warn({ err }, "Cannot make the login key"));
      await this.#show();
    };
    void Promise.all(this.#informers.map((it) => it.whenSynced())).then(confirm);
    clock.every(CONFIRM_EVERY_MS, signal, confirm);
  }

  get problem(): string | undefined {
    if (this.#thread.problem) return this.#thread.problem;
    if (this.context.clock.now() > this.#freshUntil) {
      const cause = this.#informers.find((it) => it.problem)?.problem;
      return `the logins are not known: ${cause ?? "waiting for the API server"}`;
    }
    return this.#key.value ? undefined : `the Secret ${KEY_SECRET} is missing or holds no key`;
  }

  drain(): Promise<void> {
    return this.#thread.drain();
  }

  get #informers() {
    return [this.services, this.#slices, this.#workspaces, this.#key.secrets];
  }

  get #freshUntil(): number {
    return Math.min(...this.#informers.map((it) => it.confirmedAt)) + MAX_STALENESS_MS;
  }

  #refresh(): void {
    if (!this.#isBehind) this.context.clock.after(BATCH_MS, () => void this.#show());
    this.#isBehind = true;
  }

  #show(): Promise<void> {
    if (this.#isBehind)
      this.#sites = sitesOf(this.services.list(), this.#slices.list(), (key) =>
        this.#workspaces.get(key),
      );
    this.#isBehind = false;
    const view = { sites: this.#sites, key: this.#key.value, freshUntil: this.#freshUntil };
    return this.#thread.show(view);
  }

  #find(ref: Site["workspace"]): Workspace | undefined {
    const workspace = this.#workspaces.get(ref);
    return workspace?.metadata.uid === ref.uid ? workspace : undefined;
  }

  /** A ticket that the cache does not know costs no request to the API server. */
  async #redeem(ref: Site["workspace"], ticket: string): Promise<Identity | undefined> {
    const { clock, kube } = this.context;
    const name = annotationOf(ticket);
    const noted = () => this.#find(ref)?.metadata.annotations?.[name];
    for (let waited = 0; !noted() && waited < TICKET_WAIT_MS; waited += TICKET_POLL_MS)
      await clock.sleep(TICKET_POLL_MS);
    const holder = holderOf(noted(), clock.now());
    if (!holder) return undefined;
    try {
      // Only one removal can succeed, whichever replicas try.
      const path = `/metadata/annotations/${name.replace("/", "~1")}`;
      this.#workspaces.absorb(
        await kube.patch(WorkspaceDeployments, ref, [{ op: "remove", path }]),
      );
    } catch (error) {
      if (hasStatus(error, 404, 422)) return undefined;
      throw error;
    }
    // The holder may have become an owner just before.
    await this.#show();
    return holder;
  }

  /** The waiting page asks again, which is the retry. */
  async #wake(ref: Site["workspace"]): Promise<void> {
    const { kube, events, log } = this.context;
    const workspace = this.#find(ref);
    if (!workspace || !isAsleep(workspace) || this.#waking.has(ref.uid)) return;
    this.#waking.add(ref.uid);
    try {
      this.#workspaces.absorb(await kube.patch(WorkspaceDeployments, ref, wakePatch(workspace)));
      events.normal(workspace, "Woken", "An owner's request started it.");
    } catch (err) {
      log.warn({ err, object: `${ref.namespace}/${ref.name}` }, "Cannot start an idle workspace");
    } finally {
      this.#waking.delete(ref.uid);
    }
  }
}
