// Pods as the API server would report them, for the pure decisions.
import { claimChange } from "../../../src/sandbox/store/changes.ts";

export const NOW = Date.parse("2030-01-01T00:00:00Z");
export const ago = (seconds) => new Date(NOW - seconds * 1000).toISOString();

export function pod(
  name,
  { phase = "idle", ready = true, revision = "new", age = 100, metadata = {}, status = {} } = {},
) {
  return {
    metadata: {
      name,
      uid: name,
      namespace: "n",
      creationTimestamp: ago(age),
      labels: { "davit.dev/sandbox-phase": phase },
      annotations: { "davit.dev/revision": revision },
      ...metadata,
    },
    spec: { containers: [{ name: "main", image: "a" }] },
    status: {
      phase: ready ? "Running" : "Pending",
      podIP: "192.0.2.1",
      conditions: [
        { type: "Ready", status: ready ? "True" : "False", lastTransitionTime: ago(age) },
      ],
      containerStatuses: [
        {
          name: "main",
          containerID: "c1",
          imageID: "a@sha256:1",
          ready,
          state: ready ? { running: {} } : {},
        },
      ],
      ...status,
    },
  };
}

export function changed(before, { labels, annotations, images }) {
  const merge = (old, change) =>
    Object.fromEntries(Object.entries({ ...old, ...change }).filter(([, value]) => value !== null));
  return {
    ...before,
    metadata: {
      ...before.metadata,
      labels: merge(before.metadata.labels, labels),
      annotations: merge(before.metadata.annotations, annotations),
    },
    spec: {
      containers: before.spec.containers.map((container) => ({
        ...container,
        image: images?.[container.name] ?? container.image,
      })),
    },
  };
}

export function claimed(terms = {}, idle = pod("p")) {
  const stamp = { id: "id", mac: "mac", ticket: "t", now: NOW, startBy: NOW + 10_000 };
  return changed(idle, claimChange(idle, { access: "private", internet: true, ...terms }, stamp));
}

export function withContainer(before, status) {
  return {
    ...before,
    status: { ...before.status, containerStatuses: [{ name: "main", ...status }] },
  };
}
