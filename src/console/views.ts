// What the console's server tells its page. It imports nothing, since the page has other globals.

export interface Health {
  readonly state: "ready" | "reconciling" | "stalled" | "resting";
  readonly reason: string;
  readonly message: string;
}

export interface Named {
  readonly namespace: string;
  readonly name: string;
}

export interface SessionView {
  readonly server: string;
  /** Empty for all. */
  readonly namespace: string;
  /** Empty unless the user may see them all. */
  readonly namespaces: readonly string[];
}

export interface OverviewView {
  readonly isLeaderless: boolean;
  readonly problems: readonly (Health & { readonly kind: string; readonly object: string })[];
  readonly parts: readonly { readonly part: string; readonly summary: string }[];
}

export interface PoolView extends Named {
  readonly health: Health;
  readonly warm: number;
  readonly warmTarget: number;
  readonly running: number;
  readonly paused: number;
  readonly max: number;
}

export interface SandboxRow {
  readonly sandboxId: string;
  readonly namespace: string;
  readonly poolName: string;
  readonly status: string;
  readonly key: string;
  readonly keyName?: string | undefined;
  readonly claimedAt: string;
  readonly deadline?: string | undefined;
  readonly metadata: Readonly<Record<string, string>>;
}

export interface SandboxDetail extends SandboxRow {
  readonly podName: string;
  readonly nodeName?: string | undefined;
  readonly nodeLost?: boolean | undefined;
  readonly template?: string | undefined;
  readonly containerImages: Readonly<Record<string, string>>;
  readonly endpoints: Readonly<Record<string, { readonly url: string }>>;
  /** With `{port}` for the port. */
  readonly portUrl: string;
  readonly pauseKeeps?: string | undefined;
  readonly failureMessage?: string | undefined;
}

export interface ActivityView {
  readonly events: readonly { readonly at: number; readonly message: string }[];
  readonly samples: readonly {
    readonly ts: number;
    readonly cpu_used_pct: number;
    readonly mem_used: number;
    readonly mem_total: number;
  }[];
}

export interface EndedRow {
  readonly sandboxId: string;
  readonly namespace: string;
  readonly pool: string;
  readonly key: string;
  readonly keyName?: string | undefined;
  readonly metadata: Readonly<Record<string, string>>;
  readonly endedAt: string;
  readonly runningSeconds: number;
  readonly status: string;
  readonly reason: string;
  readonly message: string;
  readonly cpuSeconds?: number | undefined;
  readonly peakMemory?: number | undefined;
  readonly oomKills?: number | undefined;
}

export interface UsageRow {
  readonly group: readonly string[];
  readonly sandboxes: number;
  readonly failed: number;
  readonly runningSeconds: number;
  readonly cpuSeconds: number;
}

export interface BuildView extends Named {
  readonly template: string;
  readonly state: string;
  readonly tags: readonly string[];
  readonly createdAt: string;
}

export interface ValkeyView extends Named {
  readonly kind: string;
  readonly health: Health;
  readonly nodes: readonly {
    readonly pod: string;
    readonly role: string;
    readonly shard?: number | undefined;
    readonly inSync?: boolean | undefined;
    readonly version?: string | undefined;
    readonly problem?: string | undefined;
  }[];
  readonly shards: readonly {
    readonly index: number;
    readonly ranges: readonly (readonly [number, number])[];
  }[];
  readonly resharding?: { readonly total: number; readonly remaining: number } | undefined;
  readonly backups: readonly (Named & {
    readonly health: Health;
    readonly takenAt?: string | undefined;
    readonly bytes?: number | undefined;
  })[];
}

/** By Pod. */
export type ServerStats = Readonly<
  Record<
    string,
    { readonly memory: number; readonly maxMemory: number; readonly lagBytes?: number | undefined }
  >
>;

export type GraphKind = "stacks" | "workspaces";

export interface GraphView extends Named {
  readonly kind: GraphKind;
  readonly health: Health;
  readonly isStopped: boolean;
  readonly workloads: readonly {
    readonly id: string;
    /** How many workloads must start before it, one after another. */
    readonly stage: number;
    readonly needs: readonly string[];
    readonly state: string;
    readonly replicas: string;
    readonly note: string;
  }[];
  readonly endpoints: readonly { readonly name: string; readonly url?: string | undefined }[];
}

export interface MirrorView {
  readonly sources: readonly {
    readonly kind: string;
    readonly source: string;
    readonly targets: readonly { readonly target: string; readonly upToDate: boolean }[];
  }[];
  readonly problems: readonly {
    readonly kind: string;
    readonly reason: string;
    readonly message: string;
    readonly source?: string | undefined;
    readonly target?: string | undefined;
  }[];
  /** The user may not list namespaces, so only the marks in their own were read. */
  readonly isPartial: boolean;
}
