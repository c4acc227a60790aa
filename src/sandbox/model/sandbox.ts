// What a sandbox is, wherever it runs. Times are in epoch milliseconds.
import { durationMs } from "../../lib/duration.ts";
import type { Access, Ingress } from "../../router/protocol.ts";

export interface Sandbox {
  readonly id: string;
  readonly namespace: string;
  readonly pool: string;
  /** The id of the tenant key that claimed it. Undefined for the admin key. */
  readonly owner: string | undefined;
  /** Names the claim that made it. */
  readonly ticket: string;
  readonly state: "starting" | "running" | "paused" | "ended";
  /** Counts its pauses and resumes, over all its Pods. */
  readonly turn: number;
  readonly pause: Pause | undefined;
  readonly policy: PausePolicy;
  readonly ending: Ending | undefined;
  readonly access: Access;
  readonly metadata: Readonly<Record<string, string>>;
  readonly createdAt: number;
  readonly lastActive: number;
  /** While there is one, the idle timeout does not apply. */
  readonly deadline: number | undefined;
  /** A duration, as its user wrote it. `0` is none. */
  readonly idleTimeout: string | undefined;
  /** Like the id, they last as long as the sandbox. Undefined unless its record is signed. */
  readonly tokens: Tokens | undefined;
  /** Whether it may reach every public address. It is false while it has `egress`. */
  readonly internet: boolean;
  readonly egress?: EgressRules | undefined;
  readonly size: Size;
  readonly options: SandboxOptions;
  /** How long it ran before `runningSince`. */
  readonly ranMs: number;
  /** Its claim, or its last resume. */
  readonly runningSince: number;
  /** In its earlier Pods. */
  readonly usedBefore: Usage | undefined;
  /** Where it runs, is frozen, or last ran. Undefined while its files are in storage. */
  readonly placement: Placement | undefined;
}

export type PlacedSandbox = Sandbox & { readonly placement: Placement };

/** Which public addresses a sandbox may reach, as ranges: what is allowed, and what is not denied. */
export interface EgressRules {
  readonly allow: string[];
  readonly deny: string[];
}

export type Network = Pick<Sandbox, "internet" | "egress">;

export interface Size {
  readonly cpus: number;
  readonly memory: number;
  readonly disk: number;
}

/** What a sandbox keeps through every pause, and hands on to its forks. */
export interface SandboxOptions {
  /** The built template or the snapshot that it was started from. */
  readonly template?: string | undefined;
  readonly size?: WantedSize | undefined;
  readonly ingress?: Ingress | undefined;
  readonly volumes?: readonly VolumeMount[] | undefined;
}

export interface WantedSize {
  readonly cpus?: number | undefined;
  readonly memory?: number | undefined;
}

export interface VolumeMount {
  readonly name: string;
  readonly path: string;
}

/** By its agent's word. */
export interface Usage {
  readonly cpuSeconds: number;
  readonly peakMemory: number;
  readonly oomKills: number;
}

export interface PausePolicy {
  /** Its timeout pauses it, and does not end it. The value is what that pause keeps. */
  readonly autoPause?: "memory" | "files" | undefined;
  /** A request for one of its ports resumes it. */
  readonly autoResume?: boolean | undefined;
  /** How long it may stay paused, if that is less than its pool allows. */
  readonly retentionMs?: number | undefined;
  /** The lifetime that it was made with, which a resume that names none grants again. */
  readonly lifetimeMs?: number | undefined;
}

export interface Pause {
  readonly at: number;
  /** Whether its processes will go on. */
  readonly hasMemory: boolean;
  /** When it is deleted. */
  readonly expiresAt?: number | undefined;
  /** No timeout runs during a pause. These two say which comes back. */
  readonly hadDeadline: boolean;
  readonly idleTimeout?: string | undefined;
  /** Why its files have not gone to storage. */
  readonly problem?: string | undefined;
}

export interface Tokens {
  /** Opens every port, the agent's too. */
  readonly token: string;
  /** Opens the user's ports alone. */
  readonly trafficToken: string;
}

export interface Placement {
  readonly name: string;
  readonly uid: string;
  readonly node: string | undefined;
  readonly address: string | undefined;
  /** The container that is the sandbox. The others run beside it. */
  readonly container: string;
  /** By container. */
  readonly images: Readonly<Record<string, string>>;
  readonly ports: readonly { readonly name: string | undefined; readonly port: number }[];
  /** The digest of the image that its own container runs, as the node names it. */
  readonly imageId: string | undefined;
  /** Where that container mounts volumes that last only as long as the Pod. */
  readonly scratch: readonly string[];
  /** The version of the signing key that its agent trusts. Undefined if it has no agent. */
  readonly agentKey: string | undefined;
  /** If its Pod came with a template's files: the pool whose Pods have only the image beneath them. */
  readonly basePool: string | undefined;
  /** Whether its containers run the images that were asked for. */
  readonly hasStarted: boolean;
  readonly isReady: boolean;
  /** Its node has stopped reporting. If that lasts, Kubernetes evicts the Pod. */
  readonly isNodeLost: boolean;
  /** What keeps it from starting, if that is known. */
  readonly obstacle: string | undefined;
  /** What its log holds from before this time may be another user's. */
  readonly logsFrom: number;
}

export interface Ending {
  readonly status: "Completed" | "Released" | "Canceled" | "Failed";
  readonly reason: string;
  readonly message: string;
  readonly exitCode?: number | undefined;
  readonly at?: number | undefined;
}

/** What a caller asks of a new sandbox. */
export interface SandboxTerms extends Network {
  readonly access: Access;
  /** For the sandbox's own container. `containerImages` outranks it. */
  readonly image?: string | undefined;
  readonly containerImages?: Record<string, string> | undefined;
  readonly labels?: Record<string, string> | undefined;
  readonly annotations?: Record<string, string> | undefined;
  readonly metadata?: Record<string, string> | undefined;
  /** Handed to the agent, and never stored. */
  readonly envVars?: Record<string, string> | undefined;
  /** Keeps its servers on 127.0.0.1 and ::1 out of the routers' reach. */
  readonly privateLoopback?: boolean | undefined;
  /** It runs the steps of a template's build. */
  readonly building?: boolean | undefined;
  readonly idleTimeout?: string | undefined;
  /** Gives the sandbox a deadline. */
  readonly lifetimeMs?: number | undefined;
  readonly policy?: PausePolicy | undefined;
  readonly options?: SandboxOptions | undefined;
  /** Its log tells of commands' arguments. */
  readonly logCommands?: boolean | undefined;
}

/** What is left out stays as it is, and `null` takes the deadline off. */
export interface LifetimeChange {
  readonly deadline?: number | null;
  readonly idleTimeout?: string;
  readonly lastActive?: number;
}

/** What `ingress.host` may be. */
export const HOST_MASK = /^(?:[-\w.:[\]]|\$\{PORT\}){1,255}$/;

export const ENDINGS = {
  completed: { status: "Completed", reason: "Completed", message: "Its owner ended it." },
  canceled: { status: "Canceled", reason: "Canceled", message: "Its claim was given up." },
  deadline: { status: "Released", reason: "Deadline", message: "Its timeout passed." },
  idle: {
    status: "Released",
    reason: "IdleTimeout",
    message: "It was not used for its idle timeout.",
  },
  maxLifetime: {
    status: "Released",
    reason: "MaxLifetime",
    message: "It ran for its pool's maxLifetime.",
  },
  moved: { status: "Released", reason: "Moved", message: "It went on in another Pod." },
  stored: { status: "Released", reason: "Stored", message: "Its files went to storage." },
  expired: {
    status: "Released",
    reason: "Retention",
    message: "It was paused for longer than its retention.",
  },
  podDeleted: { status: "Failed", reason: "PodDeleted", message: "Its Pod was deleted." },
} as const satisfies Record<string, Ending>;

export function runningMs({ ranMs, runningSince, pause }: Sandbox, now: number): number {
  return ranMs + (pause ? 0 : Math.max(0, now - runningSince));
}

/** When it will have run for that long, unless it is paused first. */
export function exhaustedAt({ ranMs, runningSince }: Sandbox, maxLifetime: string): number {
  return runningSince + durationMs(maxLifetime) - ranMs;
}

export function totalUsage(a: Usage | undefined, b: Usage | undefined): Usage | undefined {
  if (!a || !b) return a ?? b;
  return {
    cpuSeconds: a.cpuSeconds + b.cpuSeconds,
    peakMemory: Math.max(a.peakMemory, b.peakMemory),
    oomKills: a.oomKills + b.oomKills,
  };
}

export function startupTimeout({ placement }: Sandbox): Ending {
  const message = `It did not start in time${placement?.obstacle ? `: ${placement.obstacle}` : "."}`;
  return { status: "Failed", reason: "StartupTimeout", message };
}

export function statusOf({
  state,
  ending,
}: Sandbox): Ending["status"] | "Starting" | "Running" | "Paused" {
  return (
    ending?.status ??
    (state === "starting" ? "Starting" : state === "paused" ? "Paused" : "Running")
  );
}

/** Undefined if no idle timeout applies to it. */
export function idleTimeoutMs({ deadline, idleTimeout = "" }: Sandbox): number | undefined {
  return (deadline === undefined && durationMs(idleTimeout)) || undefined;
}
