// Which of a container's files can have changed, from how its root is mounted.

import { statSync } from "node:fs";
import { readOptional } from "../accounts.ts";
import { linux } from "../linux.ts";

export interface Layout {
  /** `/`, but for a test. */
  readonly root: string;
  /** What belongs to the Pod, and is left alone: mount points, above all. */
  readonly mounts: readonly string[];
  /** Those of them that belong to the sandbox, and are saved whole: its emptyDir volumes. */
  readonly scratch: readonly string[];
  /** What has an older ctime came with the image. In epoch milliseconds. */
  readonly since: number;
  /** Whether a change gives all the folders above it a new ctime, as overlayfs's copy-up does. */
  readonly marksAncestors: boolean;
}

/** File times come from a clock that lags by a tick. */
const CLOCK_TICK_MS = 20;

export function readLayout(scratch: readonly string[]): Layout {
  const mounts = parseMounts(readOptional("/proc/self/mountinfo", "latin1"));
  if (mounts.length === 0) throw new Error("/proc/self/mountinfo cannot be read");
  const { type, options = "" } = mounts.findLast(({ path }) => path === "/") ?? {};
  const bornAt = type === "overlay" ? Math.floor(statSync("/").birthtimeMs) : 0;
  const redirects = readOptional("/sys/module/overlay/parameters/redirect_dir");
  const paths = mounts.map(({ path }) => path).filter((path) => path !== "/");
  return {
    root: "/",
    // Bun unpacks our add-on into /tmp.
    mounts: [...paths, ...linux.loadedLibraries().filter((path) => path.endsWith(".node"))],
    scratch: scratch
      .map((path) => Buffer.from(path).toString("latin1"))
      .filter((path) => paths.includes(path)),
    since: bornAt || performance.timeOrigin - CLOCK_TICK_MS,
    // With redirects, a folder of the image can be renamed with no trace on what it holds.
    marksAncestors: bornAt > 0 && redirects.trim() === "N" && !options.includes("redirect_dir=on"),
  };
}

export function parseMounts(
  mountinfo: string,
): { path: string; type?: string; options?: string }[] {
  return [...mountinfo.matchAll(/^(?:[^ ]+ ){4}([^ ]+) .*? - ([^ ]+) [^ ]* (.*)$/gm)].map(
    ([, path = "", type, options]) => ({
      path: path.replace(/\\([0-7]{3})/g, (_, octal) =>
        String.fromCharCode(Number.parseInt(octal, 8)),
      ),
      type,
      options,
    }),
  );
}
