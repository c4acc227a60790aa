// What davit and the agent in a sandbox agree on. Agents outlive upgrades, so only add to it.

export const AGENT_PORT = 49983;
/** Where E2B's code-interpreter SDKs call. */
export const INTERPRETER_PORT = 49999;
/** Set if a container of the Pod declares that port, which the agent then leaves alone. */
export const OWN_INTERPRETER_VARIABLE = "DAVIT_AGENT_OWN_INTERPRETER";

/** The envd release whose features the agent has. The SDK turns features on by this number. */
export const ENVD_VERSION = "0.6.4";

/** davit's Ed25519 public key: its 32 bytes, in base64url. */
export const PUBLIC_KEY_VARIABLE = "DAVIT_AGENT_PUBLIC_KEY";
export const POD_UID_VARIABLE = "DAVIT_POD_UID";

/** Holds davit's signature over `proofText`, in base64url. */
export const PROOF_HEADER = "x-davit-proof";

/**
 * `/init` hands the agent its sandbox, once; repeating the very same call succeeds again.
 * `/reset`, whose body is `{"accessToken"}` of the present sandbox, ends all of that sandbox's
 * processes and returns the agent to waiting for `/init`. It succeeds too if it already waits.
 * `/restore` comes before `/init`, and leaves no process running until then.
 * `/warm` may come between the two, and starts the template's server for whoever gets the Pod.
 * `/init` answers 202 if a template's server is still starting, and `/ready` then waits for it.
 */
export type ControlPath =
  | "/init"
  | "/reset"
  | "/freeze"
  | "/thaw"
  | "/snapshot"
  | "/snapshot-result"
  | "/restore"
  | "/warm"
  | "/ready"
  | "/build-step"
  | "/build-copy";

/** Where the body is bytes, the JSON that the proof covers is in this header. */
export const RESTORE_HEADER = "x-davit-restore";

/**
 * Of `/build-step`, and for COPY of `/build-copy`, whose body is the archive. The reply is one
 * `StepEvent` to a line. ACCOUNT makes the user `user`, START sets the start and ready commands,
 * and TRY runs them.
 */
export interface BuildStep {
  readonly type: "ACCOUNT" | "RUN" | "COPY" | "ENV" | "WORKDIR" | "USER" | "START" | "TRY";
  readonly args: readonly string[];
}

/** The last one is `done`, or `error`. */
export type StepEvent =
  { readonly output: string } | { readonly error: string } | { readonly done: true };

/** Set if the pool takes snapshots. The agent then prepares for them while it is idle. */
export const SNAPSHOTS_VARIABLE = "DAVIT_AGENT_SNAPSHOTS";

/** Of `/freeze` and `/thaw`. Replicas race, so the agent ignores all but the highest `turn`. */
export interface TurnRequest {
  readonly turn: number;
  /** Ends the processes. The template's command starts again at the thaw. */
  readonly fresh: boolean;
}

/** Of `/snapshot`, whose reply is the bytes. The sandbox is frozen while they are read. */
export interface SaveRequest {
  /** Names this save to `/snapshot-result`, which says whether the bytes are whole. */
  readonly transfer: string;
  /** The mount paths of the sandbox's emptyDir volumes. `/restore` takes them too. */
  readonly scratch: readonly string[];
  readonly maxEntries: number;
  /** If given, the save fails as soon as the sandbox is past this turn. */
  readonly turn?: number | undefined;
}

export interface SaveResult {
  /** Of the whole reply to `/snapshot`. */
  readonly crc32: number;
}

/** In the reply to `GET /health`: the paths that davit may call, with commas between. */
export const CALLS_HEADER = "x-davit-calls";
/** What an agent has that does not say: one of the first release, or E2B's envd. */
export const FIRST_RELEASE_CALLS: readonly string[] = ["/init", "/reset", "/metrics"];
export const AGENT_CALLS: readonly string[] = [
  ...FIRST_RELEASE_CALLS,
  "/freeze",
  "/thaw",
  "/snapshot",
  "/snapshot-result",
  "/restore",
  "/warm",
  "/ready",
  "/build-step",
  "/build-copy",
];

export function proofText(path: ControlPath, podUid: string, body: string): string {
  return `davit-agent-v1\n${path}\n${podUid}\n${body}`;
}

/** What the SDK's `uploadUrl` and `downloadUrl` put in a URL with this query. */
export function signatureOf(
  query: URLSearchParams,
  operation: "read" | "write",
  token: string,
): string {
  const expiry = query.get("signature_expiration");
  const fields = [query.get("path") ?? "", operation, query.get("username") ?? "", token];
  const signed = (expiry === null ? fields : [...fields, expiry]).join(":");
  return `v1_${Bun.CryptoHasher.hash("sha256", signed, "base64").replace(/=+$/, "")}`;
}

export interface InitRequest {
  readonly accessToken: string;
  readonly envVars?: Readonly<Record<string, string>>;
  readonly defaultUser?: string;
  readonly defaultWorkdir?: string;
  /** Keeps servers that listen on loopback out of the routers' reach. */
  readonly privateLoopback?: boolean;
  /** It is for a build, so a restored template's server does not start. */
  readonly building?: boolean;
  /** Fails the call unless `/restore` came before it. */
  readonly restored?: boolean;
  /** Puts commands' arguments, and the names of their variables, into its history. */
  readonly logCommands?: boolean;
  /** Where volumes are mounted that every user of the sandbox may write to. */
  readonly volumes?: readonly string[];
}

/** Where the calls under `/volume/` act. No router passes those on. */
export const VOLUME_MOUNT_PATH = "/.davit-volume";

/** The reply to `GET /usage`, which needs `X-Access-Token`. It counts from `/init`. */
export interface AgentUsage {
  readonly cpuSeconds: number;
  /** In bytes, with the file cache. */
  readonly peakMemory: number;
  readonly oomKills: number;
}

/** Where a Pod mounts, read-only, the folder that `davit agent install` filled. */
export const AGENT_MOUNT_PATH = "/.davit";

/** The container command that runs the installed agent in any image, and `command` under it. */
export function injectedAgentCommand(command: readonly string[] = []): string[] {
  const lib = `${AGENT_MOUNT_PATH}/lib`;
  const agent = [`${lib}/ld.so`, "--library-path", lib, `${AGENT_MOUNT_PATH}/davit`, "agent"];
  return command.length > 0 ? [...agent, "--", ...command] : agent;
}

/** The reply to `GET /metrics`, which needs `X-Access-Token`. `ts` is in Unix seconds. */
export interface AgentMetrics {
  readonly ts: number;
  readonly cpu_count: number;
  readonly cpu_used_pct: number;
  readonly mem_total: number;
  readonly mem_used: number;
  readonly mem_cache: number;
  readonly mem_total_mib: number;
  readonly mem_used_mib: number;
  readonly disk_total: number;
  readonly disk_used: number;
}

export interface AgentEvent {
  /** In epoch milliseconds. */
  readonly at: number;
  readonly level: "info" | "warn";
  readonly message: string;
}

/** The reply to `GET /history`, which needs `X-Access-Token`. Both lists have the oldest first. */
export interface AgentHistory {
  readonly events: readonly AgentEvent[];
  readonly samples: readonly AgentMetrics[];
}
