// The Pods of a pool.
import {
  AGENT_MOUNT_PATH,
  INTERPRETER_PORT,
  injectedAgentCommand,
  OWN_INTERPRETER_VARIABLE,
  POD_UID_VARIABLE,
  PUBLIC_KEY_VARIABLE,
  SNAPSHOTS_VARIABLE,
} from "../../agent/contract.ts";
import type { Container, Pod, PodSpec } from "../../kube/builtin.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import type { Draft } from "../../kube/resource.ts";
import { ARCHITECTURE } from "../../lib/architecture.ts";
import { hashOf } from "../../lib/digest.ts";
import { ownerMarks, ownerReference, REVISION_ANNOTATION } from "../../runtime/ownership/marks.ts";
import type { PoolTemplate, SandboxPool } from "../kinds.ts";
import { idleMarks, reservedMarks } from "../store/changes.ts";
import type { Preload } from "../store/pods.ts";
import type { Signer } from "../store/signer.ts";

const STORAGE = "ephemeral-storage";
const AGENT_MIB = 256;
const AGENT_NAME = "davit-agent";
/** A first process that ignores TERM makes every release and swap last this long. */
const GRACE_SECONDS = 5;

export interface AgentSource {
  readonly image: string;
  readonly publicKey: string;
  readonly keyVersion: string;
}

/** How an injected agent gets into its Pod: as an image volume, or by an init container. */
export type AgentDelivery = "mount" | "copy";

export interface PodTemplate {
  readonly revision: string;
  named(name: string, delivery?: AgentDelivery): Draft<Pod>;
}

export function agentSourceOf(signer: Signer, image: string): AgentSource {
  return { image, publicKey: signer.agentPublicKey, keyVersion: signer.current };
}

export function podTemplateOf(
  pool: SandboxPool,
  poolTemplate: PoolTemplate,
  source: AgentSource,
  preload?: Preload,
): PodTemplate {
  const { template, agent = "Inject", idleImage } = poolTemplate;
  let spec: PodSpec = {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    terminationGracePeriodSeconds: GRACE_SECONDS,
    ...template.spec,
  };
  const { name: container = "", image } = spec.containers[0] ?? {};
  const hasInterpreter = spec.containers.some(({ ports }) =>
    ports?.some(({ containerPort }) => containerPort === INTERPRETER_PORT),
  );
  if (agent !== "None")
    spec = withMain(spec, (main) => withAgentVariables(main, source, pool, hasInterpreter));
  if (agent === "Inject") spec = withInjectedAgent(spec, source);
  if (idleImage) spec = withMain(spec, (main) => ({ ...main, image: idleImage }));
  const idle = idleMarks({
    container,
    agentKey: agent === "None" ? undefined : source.keyVersion,
    realImage: idleImage && image,
    preload,
  });
  const annotations = { ...template.metadata?.annotations, ...idle.annotations };
  const revision = hashOf({ spec, annotations, labels: template.metadata?.labels });
  const marks = ownerMarks(pool);
  const metadata = {
    namespace: pool.metadata.namespace,
    labels: { ...template.metadata?.labels, ...marks.labels, ...idle.labels },
    annotations: {
      ...annotations,
      ...marks.annotations,
      ...idle.notes,
      [REVISION_ANNOTATION]: revision,
    },
    ownerReferences: [ownerReference(pool)],
  };
  const specs = { copy: spec, mount: agent === "Inject" ? withMountedAgent(spec, source) : spec };
  return {
    revision,
    named: (name, delivery = "copy") => ({
      metadata: { ...metadata, name },
      spec: specs[delivery],
    }),
  };
}

export function mountsAgent({ spec }: Pick<Pod, "spec">): boolean {
  return !!spec.volumes?.some(({ name, image }) => name === AGENT_NAME && image);
}

/** It is drawn to the node of these volumes' other Pods, where alone a ReadWriteOnce one can mount. */
export function withVolumes(
  { metadata, spec }: Draft<Pod>,
  mounts: readonly { claimName: string; path: string }[],
): Draft<Pod> {
  const claimNames = [...new Set(mounts.map(({ claimName }) => claimName))];
  const marks = reservedMarks(spec.containers[0]?.name ?? "", claimNames);
  const near = Object.entries(marks.volumes).map(([key, value]) => ({
    weight: 100,
    podAffinityTerm: {
      topologyKey: "kubernetes.io/hostname",
      labelSelector: { matchLabels: { [key]: value } },
    },
  }));
  const { podAffinity } = spec.affinity ?? {};
  const preferred = podAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  const added = mounts.map(({ claimName, path }) => ({ name: claimName, mountPath: path }));
  return {
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, ...marks.labels },
      annotations: { ...metadata.annotations, ...marks.annotations },
    },
    spec: {
      ...withMain(spec, (main) => ({
        ...main,
        volumeMounts: [...(main.volumeMounts ?? []), ...added],
      })),
      volumes: [
        ...(spec.volumes ?? []),
        ...claimNames.map((name) => ({ name, persistentVolumeClaim: { claimName: name } })),
      ],
      affinity: {
        ...spec.affinity,
        podAffinity: {
          ...podAffinity,
          preferredDuringSchedulingIgnoredDuringExecution: [...preferred, ...near],
        },
      },
    },
  };
}

function withMain(spec: PodSpec, change: (main: Container) => Container): PodSpec {
  return {
    ...spec,
    containers: spec.containers.map((container, i) => (i === 0 ? change(container) : container)),
  };
}

function withAgentVariables(
  main: Container,
  { publicKey }: AgentSource,
  { spec }: SandboxPool,
  hasInterpreter: boolean,
): Container {
  const identity = [
    { name: PUBLIC_KEY_VARIABLE, value: publicKey },
    { name: POD_UID_VARIABLE, valueFrom: { fieldRef: { fieldPath: "metadata.uid" } } },
    ...(spec.snapshots?.contents ? [{ name: SNAPSHOTS_VARIABLE, value: "true" }] : []),
    ...(hasInterpreter ? [{ name: OWN_INTERPRETER_VARIABLE, value: "true" }] : []),
  ];
  return { ...main, env: [...(main.env ?? []), ...identity] };
}

function withInjectedAgent(spec: PodSpec, { image }: AgentSource): PodSpec {
  const mount = { name: AGENT_NAME, mountPath: AGENT_MOUNT_PATH };
  const installer: Container = {
    name: AGENT_NAME,
    image,
    args: ["agent", "install", AGENT_MOUNT_PATH],
    volumeMounts: [mount],
    // A namespace with a quota refuses a container that states no resources.
    resources: installerResources(spec.containers),
    securityContext: {
      runAsNonRoot: true,
      // The image names its user, and OpenShift refuses one that is named here.
      ...(spec.securityContext?.runAsUser === 0 && { runAsUser: 65_532 }),
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
      seccompProfile: { type: "RuntimeDefault" },
    },
  };
  return {
    ...withMain(spec, (main) => ({
      ...main,
      command: injectedAgentCommand(main.command),
      volumeMounts: [...(main.volumeMounts ?? []), { ...mount, readOnly: true }],
    })),
    nodeSelector: { "kubernetes.io/arch": ARCHITECTURE, ...spec.nodeSelector },
    initContainers: [installer, ...(spec.initContainers ?? [])],
    volumes: [...(spec.volumes ?? []), { name: AGENT_NAME, emptyDir: {} }],
  };
}

/** The root of davit's image is laid out like the installer's copy. */
function withMountedAgent(spec: PodSpec, { image }: AgentSource): PodSpec {
  return {
    ...spec,
    initContainers: spec.initContainers?.filter(({ name }) => name !== AGENT_NAME),
    volumes: spec.volumes?.map((volume) =>
      volume.name === AGENT_NAME ? { name: AGENT_NAME, image: { reference: image } } : volume,
    ),
  };
}

/**
 * The agent's copy counts against the Pod's limit on storage, which is the larger of its containers'
 * sum and an init container's. So the installer's limit makes room for it.
 */
function installerResources(containers: readonly Container[]): Container["resources"] {
  const resources = containers[0]?.resources;
  const limited = containers.reduce(
    (sum, it) => sum + (parseQuantity(it.resources?.limits?.[STORAGE] ?? 0) ?? 0),
    0,
  );
  if (limited === 0) return resources;
  return {
    ...resources,
    limits: { ...resources?.limits, [STORAGE]: `${Math.ceil(limited / 2 ** 20) + AGENT_MIB}Mi` },
  };
}
