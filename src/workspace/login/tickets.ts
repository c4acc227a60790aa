// A link's ticket. The CLI notes its digest on the workspace, and a router uses it up.
//
// So the right to a link is the right to patch the workspace, which also decides who its owners
// are. The user's own credential goes to the API server and nowhere else.

import { z } from "zod";
import { randomHex, sha256 } from "../../lib/digest.ts";
import type { Identity } from "../../router/login/protocol.ts";
import type { Workspace } from "../kinds.ts";

export const TICKET_MS = 5 * 60_000;
const PREFIX = "login.davit.dev/";
/** For clocks that differ. */
const LEEWAY_MS = 60_000;

const note = z.object({ user: z.string().max(253), groups: z.array(z.string()), expires: z.int() });

export function annotationOf(ticket: string): string {
  return PREFIX + sha256(ticket).slice(0, 48);
}

export function newTicket(identity: Identity, now: number) {
  const ticket = randomHex(24);
  const text = JSON.stringify({ ...identity, expires: now + TICKET_MS });
  return { ticket, annotations: { [annotationOf(ticket)]: text } };
}

/** Undefined if the note is unreadable, has expired, or was written to last longer than it may. */
export function holderOf(text: string | undefined, now: number): Identity | undefined {
  try {
    const { expires, ...identity } = note.parse(JSON.parse(text ?? ""));
    return expires > now && expires <= now + TICKET_MS + LEEWAY_MS ? identity : undefined;
  } catch {
    return undefined;
  }
}

/** For a merge patch that takes off the notes of links that were never opened. */
export function expiredTickets({ metadata }: Workspace, now: number): Record<string, null> {
  const expired = Object.entries(metadata.annotations ?? {}).filter(
    ([name, text]) => name.startsWith(PREFIX) && !holderOf(text, now),
  );
  return Object.fromEntries(expired.map(([name]) => [name, null]));
}
