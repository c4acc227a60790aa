// The reply to CLUSTER NODES.
import { parseRange, type SlotRange } from "../slots/slot-set.ts";

export interface OpenSlot {
  readonly slot: number;
  readonly direction: "migrating" | "importing";
  readonly peer: string;
}

/** One node, as the node that was asked sees it. */
export interface Peer {
  readonly id: string;
  /** What it announces, which is not always an address to dial. Empty if unknown. */
  readonly host: string;
  readonly port: number;
  readonly busPort: number;
  readonly flags: readonly string[];
  readonly primaryId: string | undefined;
  readonly epoch: number;
  readonly connected: boolean;
  readonly slots: readonly SlotRange[];
  /** Shown only on a node's own line. */
  readonly open: readonly OpenSlot[];
}

const LINE =
  /^([0-9a-f]{40}) ([^ ,@]*):(\d+)@(\d+)\S* (\S+) (-|[0-9a-f]{40}) \d+ \d+ (\d+) (connected|disconnected)(?: |$)/;
const OPEN_SLOT = /^\[(\d+)-([<>])-([0-9a-f]{40})\]$/;

/** Throws on anything malformed or cut short: part of a view must not pass for a whole one. */
export function parseClusterNodes(text: string): Peer[] {
  if (!text.endsWith("\n")) throw new Error("the CLUSTER NODES reply is cut short");
  const peers = text.slice(0, -1).split("\n").map(parseLine);
  if (peers.filter(isMyself).length !== 1)
    throw new Error("the CLUSTER NODES reply does not say which node it is from");
  return peers;
}

export function isMyself(peer: Peer): boolean {
  return peer.flags.includes("myself");
}

export function isSuspected({ flags }: Peer): boolean {
  return flags.some((flag) => flag === "fail" || flag === "fail?" || flag === "noaddr");
}

function parseLine(line: string): Peer {
  const match = LINE.exec(line);
  if (!match) throw new Error("a CLUSTER NODES line is malformed");
  const [head, id = "", host = "", port, busPort, flags = "", primaryId, epoch, link] = match;
  const slots: SlotRange[] = [];
  const open: OpenSlot[] = [];
  for (const word of head.length < line.length ? line.slice(head.length).split(" ") : []) {
    const [, slot, arrow, peer] = (word.startsWith("[") && OPEN_SLOT.exec(word)) || [];
    const direction = arrow === ">" ? "migrating" : "importing";
    if (slot && peer) open.push({ slot: parseRange(slot)[0], direction, peer });
    else slots.push(parseRange(word));
  }
  return {
    id,
    host,
    port: Number(port),
    busPort: Number(busPort),
    flags: flags.split(","),
    primaryId: primaryId === "-" ? undefined : primaryId,
    epoch: Number(epoch),
    connected: link === "connected",
    slots,
    open,
  };
}
