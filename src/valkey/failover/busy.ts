// A primary in a long script is as silent as a dead one, until it starts to answer BUSY. But its
// kernel still accepts connections, which that of a dead or cut-off one does not.

import { connect } from "node:net";
import type { Address } from "../../lib/address.ts";
import { SERVER_DEFAULTS } from "../config/settings.ts";
import type { Member } from "../servers/member.ts";
import type { ValkeyFailover } from "./kind.ts";
import { downAfterSeconds } from "./monitor.ts";

const ACCEPT_MS = 200;
/** The replicas may have last heard from it a second before the script, and count whole seconds. */
const MARGIN_SECONDS = 2;

/**
 * How long the primary must be silent before it is known not to be in a script, if it may be in
 * one. A `downAfter` that is shorter than a server takes to say BUSY is the user's word not to wait.
 */
export async function busySeconds(
  object: ValkeyFailover,
  members: readonly Member[],
): Promise<number | undefined> {
  const { spec, status } = object;
  const key = "busy-reply-threshold";
  const ms = Number(spec.config?.[key] ?? spec.config?.["lua-time-limit"] ?? SERVER_DEFAULTS[key]);
  const seconds = Math.ceil(ms / 1000);
  const { server, running, internal } =
    members.find(({ pod }) => pod === status?.primary?.pod) ?? {};
  const mayBeBusy = !server && running && internal && seconds <= downAfterSeconds(object);
  return mayBeBusy && (await accepts(internal)) ? seconds + MARGIN_SECONDS : undefined;
}

function accepts({ host, port }: Address): Promise<boolean> {
  const socket = connect({ host, port });
  return new Promise<boolean>((resolve) => {
    socket.once("connect", () => resolve(true)).on("error", () => resolve(false));
    setTimeout(resolve, ACCEPT_MS, false);
  }).finally(() => socket.destroy());
}
