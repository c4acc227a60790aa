import { expect, test } from "bun:test";
import { join } from "node:path";
import { parse, parseAllDocuments } from "yaml";
import { DAVIT, output, ROOT, run } from "../../support/command.ts";

const helm = [
  "helm",
  "template",
  "davit",
  join(ROOT, "deploy/chart"),
  "--kube-version",
  "1.34.0",
  "--values",
  "-",
];

/** Without what may differ: digests, Helm's own annotation, and the layout of embedded YAML. */
function objectsOf(text) {
  const tidy = (key, value) => {
    if (key === "davit.dev/config-digest" || key === "helm.sh/resource-policy") return undefined;
    return key.endsWith(".yaml") ? parse(value) : value;
  };
  const objects = parseAllDocuments(text).flatMap(
    (document) => JSON.parse(JSON.stringify(document.toJS()), tidy) ?? [],
  );
  const suffix = ({ namespace = "" }) => (/^[ab]$/.test(namespace) ? ` in ${namespace}` : "");
  return Object.fromEntries(
    objects
      .filter(({ kind }) => kind !== "Namespace")
      .map((object) => [
        `${object.kind}/${object.metadata.name}${suffix(object.metadata)}`,
        object,
      ]),
  );
}

async function manifests(config, ...flags) {
  return objectsOf(
    await output([DAVIT, "manifests", "--config", "-", ...flags], {
      stdin: JSON.stringify(config),
    }),
  );
}

test.each([
  ["the defaults", {}, {}, []],
  [
    "every option",
    { log: { level: "debug" }, sandbox: { routers: ["other:9003"], agentImage: "agent:1" } },
    {
      image: "example/davit:2",
      imagePullSecrets: [{ name: "pull" }],
      replicas: 3,
      routerReplicas: 2,
      envoy: { enabled: true, image: "envoy:1", replicas: 1 },
    },
    "--image example/davit:2 --pull-secret pull --replicas 3 --router-replicas 2 --envoy --envoy-image envoy:1 --envoy-replicas 1".split(
      " ",
    ),
  ],
  ["one part", { controllers: ["stack"] }, {}, []],
  [
    "two namespaces",
    { controllers: ["sandbox"], namespaces: ["a", "b"] },
    { routerReplicas: 1 },
    ["--router-replicas", "1"],
  ],
  ["no part", { controllers: [] }, {}, []],
  ["node ports", { workspace: { provider: "nodePort" } }, {}, []],
  [
    "named kinds",
    {
      mirror: {
        kinds: [
          "Ingress.v1.networking.k8s.io",
          "NetworkPolicy.v1.networking.k8s.io",
          "Gateway.v1.example.com",
          "Role.v1.rbac.authorization.k8s.io",
          "Service.v1",
        ],
      },
    },
    {},
    [],
  ],
  ["discovered kinds", { mirror: { kinds: "discover" } }, {}, []],
])(
  "with %s, the chart and davit manifests give the same objects",
  async (_name, config, values, flags) => {
    const fromChart = await output([...helm, "-n", "ops"], {
      stdin: JSON.stringify({ config, ...values }),
    });
    expect(objectsOf(fromChart)).toEqual(await manifests(config, "-n", "ops", ...flags));
  },
);

const EVERY_VALUE = {
  architecture: "",
  objectStoreClaim: "objects",
  routerReplicas: 1,
  installCrds: false,
  podLabels: { team: "a", "davit.dev/component": "loses" },
  podAnnotations: { "linkerd.io/inject": "disabled" },
  nodeSelector: { pool: "system" },
  tolerations: [{ key: "system", operator: "Exists" }],
  affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [] } },
  topologySpreadConstraints: [{ maxSkew: 2, topologyKey: "zone" }],
  priorityClassName: "high",
  resources: { limits: { memory: "1Gi" } },
  podSecurityContext: { runAsUser: 1_000_660_000 },
  securityContext: { readOnlyRootFilesystem: false },
  extraEnv: [{ name: "A", value: "b" }],
  extraVolumes: [{ name: "more", emptyDir: {} }],
  extraVolumeMounts: [{ name: "more", mountPath: "/more" }],
  serviceAccount: { annotations: { role: "r" } },
  service: { type: "LoadBalancer", annotations: { internal: "true" } },
  gatewayService: { type: "NodePort" },
  ingress: { enabled: true, className: "alb", tlsSecretName: "tls", annotations: { a: "b" } },
  httpRoute: { enabled: true, parentRefs: [{ name: "public" }] },
  serviceMonitor: { enabled: true, labels: { release: "prometheus" } },
  envoy: { enabled: true, listenHost: "0.0.0.0", podSecurityContext: { runAsNonRoot: true } },
  config: { sandbox: { domain: "sb.test:8443" } },
};
const FROM_VALUES = [DAVIT, "manifests", "-n", "default", "--values", "-"];
const render = (command, values) => run(command, { stdin: JSON.stringify(values) });

test("both read the same values, and each value reaches its field", async () => {
  const objects = objectsOf((await render(FROM_VALUES, EVERY_VALUE)).stdout);
  const fromChart = await render([...helm, "-n", "default"], EVERY_VALUE);
  expect([fromChart.stderr, objectsOf(fromChart.stdout)]).toEqual(["", objects]);

  const { nodeSelector, tolerations, affinity, topologySpreadConstraints } = EVERY_VALUE;
  for (const name of ["davit", "davit-router", "davit-envoy"]) {
    const { metadata, spec } = objects[`Deployment/${name}`].spec.template;
    expect(metadata).toMatchObject({
      labels: { team: "a", "davit.dev/component": name },
      annotations: EVERY_VALUE.podAnnotations,
    });
    expect(spec).toMatchObject({ tolerations, affinity, topologySpreadConstraints });
    expect([spec.nodeSelector, spec.priorityClassName]).toEqual([nodeSelector, "high"]);
  }
  expect(objects["Deployment/davit"].spec.template.spec).toMatchObject({
    securityContext: { runAsNonRoot: true, runAsUser: 1_000_660_000 },
    volumes: [{}, { persistentVolumeClaim: { claimName: "objects" } }, { name: "more" }],
    containers: [
      {
        env: EVERY_VALUE.extraEnv,
        resources: { requests: { cpu: "100m" }, limits: { memory: "1Gi" } },
        securityContext: { readOnlyRootFilesystem: false, allowPrivilegeEscalation: false },
        volumeMounts: [{}, {}, { mountPath: "/more" }],
      },
    ],
  });
  expect(objects).toMatchObject({
    "ServiceAccount/davit": { metadata: EVERY_VALUE.serviceAccount },
    "Service/davit": { spec: { type: "LoadBalancer", ports: [{ name: "api" }] } },
    "Ingress/davit": { spec: { tls: [{ hosts: ["api.sb.test", "*.sb.test"] }] } },
    "HTTPRoute/davit-sandboxes": {
      spec: { hostnames: ["*.sb.test"], rules: [{ backendRefs: [{ name: "davit-envoy" }] }] },
    },
    "ServiceMonitor/davit": { metadata: { labels: { release: "prometheus" } } },
  });
  expect(JSON.stringify(objects)).not.toMatch(/65532|CustomResourceDefinition/);
});

test.each([
  [{}, { directory: "/var/lib/davit" }],
  [{ objectStore: { s3: { bucket: "kept" } } }, { s3: { bucket: "kept" } }],
])("a claim is the object store, unless the config names one: %j", async (config, store) => {
  for (const command of [FROM_VALUES, helm]) {
    const objects = objectsOf((await render(command, { objectStoreClaim: "a", config })).stdout);
    expect(objects["ConfigMap/davit"].data["davit.yaml"].objectStore).toEqual(store);
  }
});

test("by default no user or group is named", async () => {
  const { spec } = (await manifests({}))["Deployment/davit"].spec.template;
  expect(JSON.stringify(spec)).not.toMatch(/runAsUser|Group/);
});

test("the values of an earlier release, which lack the later ones, still render", async () => {
  const later = Object.keys(EVERY_VALUE).filter(
    (name) => !/^(config|envoy|arch|router)/.test(name),
  );
  const absent = Object.fromEntries(later.map((name) => [name, null]));
  const [without, whole] = [await render(helm, absent), await render(helm, {})];
  expect([without.code, without.stdout]).toEqual([0, whole.stdout]);
});

test.each([
  [{ config: { namespaces: ["a"] } }, "the workspace part needs the whole cluster"],
  [{ toleration: [] }, "toleration"],
  [{ service: { type: "Balancer" } }, "LoadBalancer"],
  [{ ingress: { enabled: true } }, "config.sandbox.domain"],
  [{ httpRoute: { enabled: true }, config: EVERY_VALUE.config }, "parentRefs"],
  [{ config: { log: { levl: "debug" } } }, "levl"],
])("both refuse %j", async (values, cause) => {
  for (const command of [helm, FROM_VALUES]) {
    const { code, stderr } = await render(command, values);
    expect([code, stderr]).toEqual([1, expect.stringContaining(cause)]);
  }
});

test("a changed config rolls the Pods, and the chart refuses a wrong one", async () => {
  const digestOf = (text) => /config-digest"?: ?"?(\w+)/.exec(text)[1];
  for (const render of [
    (config) => output(helm, { stdin: JSON.stringify({ config }) }),
    (config) => output([DAVIT, "manifests", "--config", "-"], { stdin: JSON.stringify(config) }),
  ]) {
    expect(digestOf(await render({ log: { level: "debug" } }))).not.toBe(
      digestOf(await render({})),
    );
  }
  expect(await run(helm, { stdin: '{"config": {"log": {"levl": "debug"}}}' })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("levl"),
  });
});

test("rights cover only the parts that are on, and the routers only read", async () => {
  const objects = await manifests({ controllers: ["sandbox"] }, "--router-replicas", "1");
  const granted = (name, field) =>
    [...new Set(objects[name].rules.flatMap((rule) => rule[field]))].sort();
  expect(
    granted("ClusterRole/davit.davit-system", "resources").filter(
      (name) => !name.startsWith("sandbox"),
    ),
  ).toEqual([
    "events",
    "namespaces",
    "networkpolicies",
    "persistentvolumeclaims",
    "pods",
    "pods/exec",
    "pods/log",
    "pods/resize",
  ]);
  for (const name of ["ClusterRole/davit-router.davit-system", "Role/davit-router"])
    expect(granted(name, "verbs")).toEqual(["get", "list", "watch"]);
});
