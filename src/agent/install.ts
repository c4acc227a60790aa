import { chmodSync, copyFileSync, existsSync, mkdirSync, readFileSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { UserError } from "../lib/errors.ts";
import { linux } from "./linux.ts";

const LOADER = /^ld(-linux.*)?\.so/;
const LIBRARY = /^lib.*\.so/;

/** Copies this executable, its loader and its libraries to where `injectedAgentCommand` looks. */
export function install(directory: string): void {
  const loaded = linux.loadedLibraries().filter((path) => path.includes("/"));
  const loader = loaded.find((path) => LOADER.test(basename(path)));
  if (!loader) throw new UserError("cannot find glibc's loader among the loaded libraries");

  // The directory itself is left alone if it exists: a volume's root is not ours to change.
  const lib = join(directory, "lib");
  for (const path of [directory, lib].filter((wanted) => !existsSync(wanted))) {
    mkdirSync(path, { recursive: true });
    chmodSync(path, 0o755);
  }
  copy(loader, join(lib, "ld.so"));
  for (const path of loaded.filter((library) => LIBRARY.test(basename(library)))) {
    copy(path, join(lib, basename(path)));
  }
  copy(executable(), join(directory, "davit"));
}

/** The words that start this program again. */
export function ownCommand(): string[] {
  const { execPath } = process;
  if (!LOADER.test(basename(execPath))) return [execPath];
  return [execPath, "--library-path", dirname(execPath), executable()];
}

function executable(): string {
  if (!LOADER.test(basename(process.execPath))) return process.execPath;
  // Started through the loader, the kernel knows only that; the program is what is mapped lowest.
  return /\/.*/.exec(readFileSync("/proc/self/maps", "utf8"))?.[0] ?? process.execPath;
}

/** By way of a rename, since an init container can run again while the old copy is in use. */
function copy(from: string, to: string): void {
  const partial = `${to}.partial`;
  copyFileSync(from, partial);
  chmodSync(partial, 0o755);
  renameSync(partial, to);
}
