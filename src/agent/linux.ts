import { native } from "../lib/native.ts";

export interface SpawnOptions {
  readonly path: string;
  readonly argv: readonly string[];
  /** As `NAME=value`. */
  readonly env: readonly string[];
  readonly cwd: string;
  /** Become its descriptors 0, 1, 2 and so on. */
  readonly stdio: readonly [number, number, number, ...number[]];
  /** Makes it the first to be killed when memory runs out. */
  readonly expendable?: boolean;
  /** Makes standard input the controlling terminal. */
  readonly terminal?: boolean;
  readonly user?: { readonly uid: number; readonly gid: number; readonly groups: number[] };
}

export interface Listener {
  readonly address: string;
  readonly port: number;
  readonly uid: number;
  readonly inode: number;
}

export type FileTime = readonly [seconds: number, nanoseconds: number];

/** native/linux-*.cc. A failed call throws an error with a negative `errno`, as node:fs does. */
interface Linux {
  /** The child leads a new session, so its pid names its process group too. */
  spawn(options: SpawnOptions): number;
  /** Never waits. The pid is 0 if no child has ended, and -1 if there are no children. */
  reap(): [pid: number, status: number];
  adoptOrphans(): void;
  openPipe(): [read: number, write: number];
  widenPipe(fd: number, bytes: number): void;
  openTerminal(): [master: number, slave: number];
  resizeTerminal(fd: number, columns: number, rows: number): void;
  duplicate(fd: number): number;
  setNonBlocking(fd: number): void;
  openPoller(onReady: (fd: number) => void): number;
  pollOnce(poller: number, fd: number, forWriting: boolean): void;
  stopPolling(poller: number, fd: number): void;
  openInotify(): number;
  addWatch(fd: number, path: string, mask: number): number;
  removeWatch(fd: number, watch: number): void;
  readAttributes(path: string): Record<string, string>;
  setAttribute(fd: number, name: string, value: string): void;
  removeAttribute(fd: number, name: string): void;
  // These four follow no link, and take paths, names and values with one character to a byte.
  listAttributes(path: string): [name: string, value: string][];
  /** With no value, it removes the attribute. */
  putAttribute(path: string, name: string, value?: string): void;
  setTimes(path: string, accessed: FileTime, modified: FileTime): void;
  makeFifo(path: string): void;
  /** The next stretch of a file that is no hole, if there is one. */
  nextData(fd: number, from: number): [start: number, end: number] | undefined;
  /** The listening TCP sockets of this Pod. */
  listeners(): Listener[];
  loadedLibraries(): string[];
}

export const linux = native.linux as Linux;
