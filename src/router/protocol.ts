// What the main thread tells the router threads, and what it may ask of them.

/** `asleep` is paused, until a request resumes it. */
export type Phase = "idle" | "starting" | "running" | "paused" | "asleep" | "stopping";

/** `public` opens the user's ports, never the agent's, to requests with no credential. */
export type Access = "public" | "private";

/** How requests are passed to the user's ports. */
export interface Ingress {
  /** The Host header that they get. `${PORT}` stands for the port. */
  readonly host?: string | undefined;
  /** These are spoken to in TLS, with no check of their certificates. */
  readonly httpsPorts?: readonly number[] | undefined;
}

/** What the router knows of a Pod that carries a sandbox id, or of a record that stands for one. */
export interface SandboxPod {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  /** Empty until the Pod has one. */
  readonly ip: string;
  /** `stopping` also stands for a Pod that is being deleted or has ended. */
  readonly phase: Phase;
  /** Whether the claim's MAC holds. Without it, only a pushed route leads to this Pod. */
  readonly signed: boolean;
  readonly access: Access;
  /** Sent as `X-Access-Token`. It opens every port, and is passed on to the agent's two alone. */
  readonly token: string;
  /** Sent as `e2b-traffic-access-token`. It opens the user's ports, and is never passed on. */
  readonly trafficToken: string;
  /** The last use that is recorded on the Pod, in epoch milliseconds; 0 if none. */
  readonly lastActive: number;
  /** One word for why it ended, if nobody meant it to. */
  readonly failure?: string | undefined;
  /** Its open streams are ended once. New requests are still tried: only the kubelet may be away. */
  readonly isNodeLost?: boolean | undefined;
  readonly ingress?: Ingress | undefined;
}

/** Keys are known by their SHA-256, in hex. */
export interface ApiKeys {
  readonly admin: readonly string[];
  /** Keys that open ControlPlaneService and nothing else. The admin key opens it too. */
  readonly controlPlane: readonly string[];
  /** The namespace of each tenant key. */
  readonly tenants: Readonly<Record<string, string>>;
}

export interface ListenAddress {
  readonly host: string;
  readonly port: number;
  /** PEM text. */
  readonly tls?: { readonly cert: string; readonly key: string };
}

export interface RouterSettings {
  readonly threads: number;
  readonly extProc: ListenAddress;
  readonly gateway: ListenAddress;
  readonly controlPlane: ListenAddress;
  /** Sandboxes are `<port>-<id>.<domain>`. It may end in `:port`. */
  readonly domain: string;
  readonly maxStalenessMs: number;
  /** How long `drain` lets requests finish. The default is 10 s. */
  readonly drainMs?: number;
}

export type ListenerName = "extProc" | "gateway" | "controlPlane";

export interface RouterCounters {
  /** Totals since the start. `outcome` is `routed`, or the HTTP status of the refusal. */
  readonly requests: readonly {
    readonly listener: "extProc" | "gateway";
    readonly outcome: string;
    readonly count: number;
  }[];
  /** Pods that carry a sandbox id. */
  readonly routes: number;
  readonly restarts: number;
}

export interface PushedRoute {
  readonly id: string;
  readonly namespace: string;
  readonly podName: string;
}

/** One or more routers: this process's threads, or other processes over gRPC. */
export interface Routers {
  push(route: PushedRoute): Promise<void>;
  evict(id: string): Promise<void>;
  /** Each sandbox's last use in epoch milliseconds. Rejects unless every router answered. */
  lastActive(): Promise<Map<string, number>>;
  /** The paused sandboxes for which requests are being held. */
  waking(): Promise<string[]>;
}

/** This process's router threads. It keeps what it was told, to refill a thread that died. */
export interface LocalRouters extends Routers {
  /** The ports in use, which differ from the settings where those say 0. */
  readonly ports: Readonly<Record<ListenerName, number>>;
  /** Called for each request that is held until a paused sandbox resumes. */
  onWake?: (id: string) => void;
  setPod(pod: SandboxPod): void;
  removePod(namespace: string, name: string): void;
  setKeys(keys: ApiKeys): void;
  /** The Pods told so far were the whole truth at this time. Before the first call, all is 503. */
  confirm(at: number): void;
  /** Resolves once every thread has taken in all that it was told before the call. */
  flush(): Promise<void>;
  /** Why this router should get no traffic, if there is a reason. */
  notReady(): string | undefined;
  counters(): RouterCounters;
  /**
   * Stops accepting, lets requests under way finish for a bounded time, then ends the threads.
   * `lastActive` still answers afterwards.
   */
  drain(): Promise<void>;
}
