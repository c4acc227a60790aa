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
  return Object.fromEntries(
    objects
      .filter(({ kind }) => kind !== "Namespace")
      .map((object) => [`${object.kind}/${object.metadata.name}`, object]),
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

test("a changed config rolls the Pods, and the chart refuses a wrong one", async () => {
  const digestOf = (text) => /config-digest: (.*)/.exec(text)[1];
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
  ).toEqual(["events", "namespaces", "networkpolicies", "pods", "pods/exec", "pods/log"]);
  for (const name of ["ClusterRole/davit-router.davit-system", "Role/davit-router"])
    expect(granted(name, "verbs")).toEqual(["get", "list", "watch"]);
});
