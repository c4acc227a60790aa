// The `sandbox` section of the config file.

import { z } from "zod";
import { address, durationAtLeast, section } from "../runtime/config/schema.ts";
import { networkPeer } from "./network/schema.ts";

const file = z.string().min(1);

const size = z.union([
  z.int().min(1),
  z.string().regex(/^[0-9.]+([KMGT]i|[kMGT])?$/, "must be a size such as 10Gi"),
]);

const certificate = (what: string) =>
  z
    .strictObject({
      certFile: file.describe("The certificate chain, in PEM."),
      keyFile: file.describe("Its private key, in PEM."),
    })
    .optional()
    .describe(`Serve ${what} over TLS.`);

export const sandboxSettings = z.strictObject({
  adminKeyFile: file
    .optional()
    .describe(
      "Holds the admin key, and is read again every two seconds. Without it, a key is generated into the Secret davit-admin-key.",
    ),
  controlPlaneKeyFile: file
    .optional()
    .describe(
      "Holds a key that opens ControlPlaneService alone. Without it, one is generated into the Secret davit-control-plane-key.",
    ),
  agentImage: z
    .string()
    .min(1)
    .default("localhost/davit:dev")
    .describe("Where sandboxes get the agent from. An install sets it to its own image."),
  agentImageVolume: z
    .boolean()
    .default(true)
    .describe(
      "Mount `agentImage` as an image volume where the cluster can. Otherwise each Pod copies the agent.",
    ),
  domain: z
    .string()
    .regex(
      /^[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?$/,
      "must be a lower-case host name, perhaps with :port",
    )
    .optional()
    .describe("Sandboxes are at `<port>-<id>.<domain>`. Defaults to `localhost:<gateway port>`."),
  maxRouteStaleness: durationAtLeast("5s")
    .default("2m")
    .describe(
      "How long a replica keeps serving while it cannot confirm its view with the API server.",
    ),
  routerThreads: z
    .int()
    .min(1)
    .max(64)
    .default(1)
    .describe("Threads that serve ExtProc and the gateway."),
  routers: z
    .array(address)
    .max(64)
    .default([])
    .describe(
      "The controlPlane addresses of other processes that route. A name stands for all its addresses.",
    ),
  routersTls: z
    .strictObject({
      caFile: file.optional().describe("The authority to trust. Without it, the system's."),
    })
    .optional()
    .describe("Reach `routers` over TLS."),
  shutdownDelay: durationAtLeast("0s")
    .default("0s")
    .describe(
      "After SIGTERM, fail /readyz and keep serving this long, so that load balancers can look away first.",
    ),
  snapshots: section(
    z.strictObject({
      maxSize: size
        .default("10Gi")
        .describe("The most stored bytes of one snapshot or paused sandbox."),
      maxEntries: z
        .int()
        .min(1)
        .default(1_000_000)
        .describe("The most changed files and folders in one."),
      maxSizePerNamespace: size
        .default("100Gi")
        .describe("The most stored bytes of one namespace."),
      maxPerNamespace: z
        .int()
        .min(1)
        .default(10_000)
        .describe("The most snapshots and stored sandboxes of one namespace."),
    }),
  ).describe("Limits on what sandboxes keep in the object store."),
  builds: section(
    z.strictObject({
      timeout: durationAtLeast("1s").default("1h").describe("The longest that one build may run."),
      maxUploadSize: size.default("2Gi").describe("The most bytes that one COPY step may upload."),
      maxUploadsPerNamespace: size
        .default("20Gi")
        .describe("The most uploaded bytes that one namespace keeps. An upload is kept for a day."),
      maxRunning: z
        .int()
        .min(1)
        .default(8)
        .describe("The builds of one namespace that one replica runs at once. The others wait."),
      maxPerNamespace: z
        .int()
        .min(1)
        .default(2000)
        .describe("The most builds that one namespace keeps."),
    }),
  ).describe("Limits on the builds of E2B templates."),
  history: section(
    z.strictObject({
      retention: durationAtLeast("1h").default("720h").describe("How long an entry is kept."),
    }),
  ).describe("The entries of sandboxes that have ended."),
  tls: z
    .strictObject({
      api: certificate("the HTTP APIs"),
      gateway: certificate("the gateway"),
      extProc: certificate("ExtProc"),
      controlPlane: certificate("ControlPlaneService"),
    })
    .default({})
    .describe("Certificates for the listeners. They are read at start."),
  networkPolicy: z
    .strictObject({
      from: z
        .array(networkPeer)
        .min(1)
        .max(64)
        .optional()
        .describe(
          "Who may reach sandboxes. Defaults to the Pods labelled `app.kubernetes.io/part-of: davit` in davit's namespace. Add your own Envoy, or an ipBlock if davit runs outside the cluster.",
        ),
      dns: z
        .array(networkPeer)
        .min(1)
        .max(16)
        .optional()
        .describe(
          "Where sandboxes may send DNS queries. Defaults to the DNS Pods of Kubernetes and OpenShift, and the nameservers of davit's own Pod.",
        ),
      settleTime: durationAtLeast("0s")
        .default("0s")
        .describe(
          "How long a claim, or a change of network rules, waits for the CNI to apply them. Without it, a sandbox's very first connection to the internet may be refused.",
        ),
    })
    .prefault({})
    .describe("What every pool's NetworkPolicies name, and how long they take."),
});

export type SandboxSettings = z.output<typeof sandboxSettings>;
