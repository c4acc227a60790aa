// The add-on built from native/ by scripts/build-native.sh.

export interface GrpcSessionOptions {
  /** The methods served. An event names one by its index. */
  readonly paths: readonly string[];
  /** Buffers that the session reads and writes in place. native/grpc-session.h has the layout. */
  readonly events: Uint8Array;
  readonly commands: Uint8Array;
  readonly output: Uint8Array;
  readonly maxMessageBytes: number;
  readonly maxBufferedBytes: number;
  readonly maxStreams: number;
}

export interface GrpcSession {
  /** Takes bytes from the socket, and returns how much of `events` it filled. */
  receive(bytes: Buffer): number;
  /**
   * Applies the first bytes of `commands`, and returns how much of `output` it filled: as `~size`
   * if the connection is over. A full `output` means that there may be more. Unless
   * `writable`, it fills nothing.
   */
  send(commandBytes: number, writable: boolean): number;
  announceShutdown(): void;
  shutdown(): void;
  /** Frees the session. Any other call throws from then on. */
  close(): void;
}

export interface Splicer {
  /** Moves up to `limit` bytes between two sockets. It must be idle. False if it cannot start. */
  start(from: number, to: number, limit: number): boolean;
  cancel(): void;
}

interface Addon {
  readonly GrpcSession: new (options: GrpcSessionOptions) => GrpcSession;
  /** Typed in src/agent/linux.ts, its only user. */
  readonly linux: unknown;
  /** Key `i` ends at `ends[i]`, and the next starts one byte later. */
  keySlots(bytes: Uint8Array, ends: Uint32Array, slots: Uint16Array): void;
  /** `onStop` hears how many bytes were moved: -1 if some were lost. Undefined without a thread. */
  openSplicer(onStop: (moved: number) => void): Splicer | undefined;
}

// The bundler embeds an add-on only if it is named in a literal `require`.
export const native: Addon = require("../../build/davit.node");
