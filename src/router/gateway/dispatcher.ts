// What the gateway asks about each request. Sandboxes have one dispatcher, and workspaces another.

import type { Rejection } from "../decision/rejection.ts";
import type { RequestHead } from "../decision/request-head.ts";
import type { Headers } from "./heads.ts";
import type { Backend, Loss } from "./upstream.ts";

export interface Destination {
  readonly kind: "forward";
  readonly sandbox: Backend;
  readonly tls?: boolean;
  /** The Host header that the dispatcher writes in place of the client's. */
  readonly host?: string | undefined;
  readonly target: { readonly port: number; readonly prefix?: string };
}

export interface Undecided {
  readonly kind: "wait";
}

/** The gateway gives back to a dispatcher only what its `route` returned. */
export interface Dispatcher<
  To extends Destination = Destination,
  Later extends Undecided = Undecided,
> {
  route(head: RequestHead, headers: Headers, method: string): To | Rejection | Later;
  /** Calls `answer` once, and not before it returns. */
  wait(head: RequestHead, later: Later, answer: (verdict: To | Rejection) => void): void;
  /** The head that the backend gets. It ends with the lines `more`. */
  requestText(method: string, headers: Headers, to: To, more: string): string;
  refusalFor(loss: Loss, to: To): Rejection;
}
