import { listenOn } from "../../lib/address.ts";
import type { ListenAddress, ListenerName, RouterSettings } from "../protocol.ts";

const LISTENERS: readonly ListenerName[] = ["extProc", "gateway", "controlPlane"];

/**
 * Binds each port alone for a moment, and returns the settings with every port 0 replaced. The
 * threads bind with SO_REUSEPORT, and would otherwise share a port with another davit unawares.
 */
export function reservePorts(settings: RouterSettings): RouterSettings {
  const probes: Bun.TCPSocketListener[] = [];
  const reserved = { ...settings };
  try {
    for (const name of LISTENERS) {
      const probe = bind(name, settings[name]);
      probes.push(probe);
      reserved[name] = { ...settings[name], port: probe.port };
    }
  } finally {
    for (const probe of probes) probe.stop(true);
  }
  return reserved;
}

function bind(name: ListenerName, { host, port, tls }: ListenAddress): Bun.TCPSocketListener {
  return listenOn(name, { host, port }, () =>
    Bun.listen({ hostname: host, port, tls, exclusive: true, socket: { data() {} } }),
  );
}
