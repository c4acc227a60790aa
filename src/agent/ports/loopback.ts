// Makes a server that listens on loopback alone reachable at the Pod's address, where routers call.
//
// The kernel announces no new listener, so the agent looks: at intervals, and before it relays a
// command's output or exit, since that is how a client learns that a server is up. A sidecar shares
// the Pod's loopback, and what it serves there, such as a mesh's admin port, stays private.

import { readdirSync, readlinkSync, statSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { type Listener, linux } from "../linux.ts";
import { sandboxProcesses } from "../processes/children.ts";

const SCAN_MS = 200;
const MIN_SCAN_GAP_MS = 2;
const MAX_FORWARDED = 256;

export function isLoopback(address: string): boolean {
  return /^(::ffff:)?127\.|^::1$/.test(address);
}

export class LoopbackPorts {
  /** By the inode of the server's socket. Those that are not to be forwarded have no `stop`. */
  readonly #known = new Map<number, { port: number; stop?(): void }>();
  #beforeSandbox: Set<number> | undefined;
  #timer: Timer | undefined;
  #scannedAt = 0;

  /** Before the sandbox starts any process: what listens by then is a sidecar's. */
  noteOthers(): void {
    try {
      this.#beforeSandbox = new Set(linux.listeners().map(({ port }) => port));
    } catch {
      // gVisor has no socket diagnostics, and so no forwarding.
    }
  }

  start(): void {
    if (!this.#beforeSandbox) return;
    this.#timer = setInterval(() => this.scan(), SCAN_MS);
    this.scan();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    for (const { stop } of this.#known.values()) stop?.();
  }

  /** For what may happen thousands of times a second. */
  glance(): void {
    if (performance.now() - this.#scannedAt > MIN_SCAN_GAP_MS) this.scan();
  }

  scan(): void {
    if (!this.#timer) return;
    this.#scannedAt = performance.now();
    try {
      const servers = linux.listeners().filter(({ address }) => isLoopback(address));
      const present = new Set(servers.map(({ inode }) => inode));
      for (const [inode, { port, stop }] of this.#known) {
        if (present.has(inode)) continue;
        stop?.();
        // A server on both 127.0.0.1 and ::1 has one forwarder, which the other may now need.
        for (const [other, it] of this.#known)
          if (it.port === port && !it.stop) this.#known.delete(other);
        this.#known.delete(inode);
      }
      for (const server of servers) if (!this.#known.has(server.inode)) this.#adopt(server);
    } catch {
      // Out of descriptors or memory, for the moment.
    }
  }

  #adopt(server: Listener): void {
    const isWanted = this.#known.size < MAX_FORWARDED && this.#isSandboxes(server);
    const stop = isWanted ? forward(server) : undefined;
    this.#known.set(server.inode, { port: server.port, stop });
  }

  #isSandboxes({ inode, uid, port }: Listener): boolean {
    return sandboxProcesses().some(({ pid }) => {
      const held = socketsOf(pid);
      if (held) return held.includes(`socket:[${inode}]`);
      // Even root needs a capability that containers lack to see another user's descriptors.
      const owner = statSync(`/proc/${pid}`, { throwIfNoEntry: false })?.uid;
      return owner === uid && !this.#beforeSandbox?.has(port);
    });
  }
}

/** Undefined if we may not look. */
function socketsOf(pid: number): string[] | undefined {
  const links: string[] = [];
  const mayLook = (look: () => void): boolean => {
    try {
      look();
    } catch (error) {
      return (error as { code?: string }).code !== "EACCES";
    }
    return true;
  };
  let descriptors: string[] = [];
  const isVisible =
    mayLook(() => {
      descriptors = readdirSync(`/proc/${pid}/fd`);
    }) &&
    descriptors.every((fd) => mayLook(() => links.push(readlinkSync(`/proc/${pid}/fd/${fd}`))));
  return isVisible ? links : undefined;
}

/** Returns the function that stops it, unless the port is taken. Open connections go on. */
function forward({ address, port }: Listener): (() => void) | undefined {
  const { createServer, connect } = process.getBuiltinModule("node:net");
  const hosts = Object.values(networkInterfaces()).flatMap((all = []) =>
    all.filter((it) => !it.internal && !it.scopeid).map((it) => it.address),
  );
  const options = { allowHalfOpen: true, noDelay: true };
  const relays = hosts.map((host) =>
    createServer(options, (client) => {
      const server = connect({ ...options, host: address, port });
      client.on("error", () => server.destroy()).pipe(server);
      server.on("error", () => client.destroy()).pipe(client);
    })
      .on("error", () => undefined)
      .listen({ host, port, exclusive: true }),
  );
  if (!relays.some(({ listening }) => listening)) return undefined;
  return () => {
    for (const relay of relays) relay.close();
  };
}
