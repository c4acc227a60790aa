import { expect, test } from "bun:test";
import { stringify } from "yaml";
import { davit } from "../../support/command.ts";
import { registryOf, supabase } from "../../support/workloads.ts";

const plan = (stdin: string, ...args: string[]) =>
  davit(["stack", "plan", "-", "--offline", ...args], { stdin });
const app = {
  metadata: { name: "My Shop" },
  screens: {},
  infra: {
    environments: {
      local: { workloads: registryOf({ a: { dependsOn: { b: true } } }) },
      production: { workloads: supabase(), networking: { domain: "shop.test" } },
    },
  },
};

test("a bare registry plans dependencies first", async () => {
  const changes = JSON.parse(
    (await plan(JSON.stringify(supabase()), "--name", "base", "-o", "json")).stdout,
  );
  const deployments = changes
    .filter(({ kind }) => kind === "Deployment")
    .map(({ name }) => name.slice(9));
  expect(deployments.join(" ")).toBe("db imgproxy auth meta realtime rest storage studio gateway");
});

test("an app manifest gives the environment that is asked for", async () => {
  expect((await plan(stringify(app), "--environment", "production")).stdout).toMatch(
    /Ingress +supabase-gateway[\s\S]*default\/my-shop-production/,
  );
  expect(await plan(stringify(app), "-e", "preview")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("it has: local, production"),
  });
});

test("check gives the line and the path in either form", async () => {
  const check = async (document) =>
    (await davit(["check", "-"], { stdin: stringify(document) })).stderr;
  expect(await check(app)).toMatch(
    /^-:\d+: infra.environments.local.workloads.a.dependsOn.b: there is no workload/,
  );
  expect(await check(registryOf({ a: { id: "b" } }))).toStartWith("-:2: a.id: must be the same");
});

test("other kinds in a stack's file are named as left out", async () => {
  const stack = {
    apiVersion: "davit.dev/v1alpha1",
    kind: "Stack",
    metadata: { name: "a" },
    spec: { workloads: {} },
  };
  const others = ["Secret", "ValkeyFailover"].map((kind) => `kind: ${kind}\n---\n`).join("");
  expect(await plan(others + stringify(stack))).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(
      /-:1: this Secret is left out.*kubectl apply.*\n.*-:3: this ValkeyFailover/,
    ),
  });
});
