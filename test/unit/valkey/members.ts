// Snapshots for the planners' tests.
export const addressOf = (pod) => ({ host: pod, port: 6379 });

export function member(pod, server, facts = {}) {
  const [ordinal, shard = 0] = pod.split("-").slice(1).reverse().map(Number);
  const defaults = {
    version: "9.1.0",
    runId: `run-${pod}`,
    replicas: [],
    offset: 100,
    keys: 10,
    databases: [0],
    tags: [],
    users: [],
  };
  return {
    pod,
    shard,
    ordinal,
    uid: pod,
    internal: addressOf(pod),
    running: true,
    ready: true,
    terminating: false,
    outdated: false,
    ...(server ? { server: { ...defaults, ...server } } : { silence: "it did not answer in time" }),
    ...facts,
  };
}

export const primary = (...replicas) => ({ role: "primary", replicas: replicas.map(addressOf) });

export function replicaOf(pod, link = {}, more = {}) {
  return {
    role: "replica",
    upstream: { ...addressOf(pod), up: true, hasSynced: true, quietSeconds: 0, ...link },
    ...more,
  };
}

/** As the start script leaves a server. */
export const restarted = (more = {}) =>
  replicaOf("nobody", { up: false, hasSynced: false }, { offset: 1, keys: 0, ...more });
