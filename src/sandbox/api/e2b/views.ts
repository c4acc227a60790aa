// A sandbox, as E2B's API shows one.
import { ENVD_VERSION } from "../../../agent/contract.ts";
import { instant } from "../../../lib/clock.ts";
import type { Sandbox, Size } from "../../model/sandbox.ts";
import { idleTimeoutMs } from "../../model/sandbox.ts";

const NEVER = Date.parse("9999-12-31T00:00:00Z");

// Without `domain`, the SDK would make the sandbox's hosts under a third party's.
function summaryOf({ id, pool, options }: Sandbox, domain: string) {
  return {
    sandboxID: id,
    templateID: options.template ?? pool,
    alias: options.template ?? pool,
    clientID: "davit",
    envdVersion: ENVD_VERSION,
    domain,
  };
}

export function connectionOf(sandbox: Sandbox, domain: string) {
  const { token, trafficToken } = sandbox.tokens ?? {};
  const trafficAccessToken = sandbox.access === "private" ? trafficToken : undefined;
  return { ...summaryOf(sandbox, domain), envdAccessToken: token, trafficAccessToken };
}

export function sizesOf({ cpus, memory, disk }: Size) {
  return {
    cpuCount: Math.ceil(cpus),
    memoryMB: Math.ceil(memory / 2 ** 20),
    diskSizeMB: Math.ceil(disk / 2 ** 20),
  };
}

export function detailOf(sandbox: Sandbox, domain: string) {
  const { pause, policy, size, options } = sandbox;
  const { retentionMs = pause?.expiresAt && pause.expiresAt - pause.at } = policy;
  const idleMs = idleTimeoutMs(sandbox);
  return {
    ...summaryOf(sandbox, domain),
    state: pause ? "paused" : "running",
    startedAt: instant(sandbox.createdAt),
    endAt: instant(pause?.at ?? sandbox.deadline ?? (idleMs ? sandbox.lastActive + idleMs : NEVER)),
    ...sizesOf(size),
    metadata: sandbox.metadata,
    allowInternetAccess: sandbox.internet || !!sandbox.egress,
    network: {
      allowPublicTraffic: sandbox.access === "public",
      allowOut: sandbox.egress?.allow,
      denyOut: sandbox.egress?.deny,
      maskRequestHost: options.ingress?.host,
      httpsPorts: options.ingress?.httpsPorts,
    },
    volumeMounts: options.volumes,
    lifecycle: { onTimeout: policy.autoPause ? "pause" : "kill", autoResume: !!policy.autoResume },
    pauseMode: pause && (pause.hasMemory ? "full" : "filesystem"),
    // The Python SDK requires these two, also as null.
    pausedRetentionSeconds: retentionMs === undefined ? null : Math.round(retentionMs / 1000),
    expiresAt: pause?.expiresAt === undefined ? null : instant(pause.expiresAt),
  };
}
