const compiled = import.meta.path.startsWith("/$bunfs/");

/** Where a worker's entry point is, given its path under src/ with no extension. */
export function workerUrl(path: `${string}.worker`): URL {
  return compiled
    ? new URL(`file:///$bunfs/root/${path}.js`)
    : new URL(`../${path}.ts`, import.meta.url);
}
