// Why a server does not serve its clients.

import { type Health, stalled } from "../../runtime/controller/conditions.ts";
import type { Member } from "../servers/member.ts";

/** From the start script. */
const FOUND_DUMP = 78;

export function faultOf({ pod, server, silence, running, exitCode }: Member): Health | undefined {
  if (!running && exitCode === FOUND_DUMP) {
    const message = `The volume of ${pod} has a dump.rdb, whose keys may belong to any shard. Move the file off it and delete the Pod, then load the file with davit valkey import.`;
    return stalled("UnloadedDump", message);
  }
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
