// Why a server that answers davit does not serve its clients.

import { type Health, stalled } from "../../runtime/controller/conditions.ts";
import type { Member } from "../servers/member.ts";

export function faultOf({ pod, server, silence }: Member): Health | undefined {
  if (server?.cannotPersist) {
    const message = `${pod} cannot write to its volume, and refuses writes. If the volume is full, raise storage.capacity; if it is read-only, restart the Pod.`;
    return stalled("VolumeNotWritable", message);
  }
  if (server?.isOutOfClients || silence?.includes("max number of clients")) {
    const message = `${pod} has reached maxclients, and refuses new connections. Close some, or raise spec.config.maxclients.`;
    return stalled("TooManyClients", message);
  }
  return undefined;
}
