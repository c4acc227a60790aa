import { expect, test } from "bun:test";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { parts } from "../../../src/parts.ts";
import { loadConfig } from "../../../src/runtime/config/load.ts";
import { davit, output, ROOT } from "../../support/command.ts";
import { DAVIT } from "../agent/running-agent.ts";

const check = (stdin) => davit(["check", "-"], { stdin });

test("every example passes", async () => {
  const files = [...new Bun.Glob("examples/**/*.yaml").scanSync(ROOT)];
  expect(files.length).toBeGreaterThan(7);
  expect(await davit(["check", ...files], { cwd: ROOT })).toMatchObject({ code: 0, stderr: "" });
});

test("the example config file holds the defaults", async () => {
  const { folder: _, ...example } = await loadConfig(parts, join(ROOT, "examples/davit.yaml"));
  expect(await loadConfig(parts, undefined)).toMatchObject(example);
});

test("--set outranks the file, and is blamed for its own faults", async () => {
  const file = join(ROOT, "examples/davit.yaml");
  expect((await loadConfig(parts, file, ["log.level=debug", "listen.api=:1"])).log).toEqual({
    level: "debug",
    format: "auto",
  });
  await expect(loadConfig(parts, file, ["sandbox.routerThreads=0"])).rejects.toThrow(
    "--set: sandbox.routerThreads: must be at least 1",
  );
});

test("a wrong key, type and value are each reported with their line", async () => {
  const { code, stderr } = await check(
    "log:\n  levl: info\nleaderElection: 1\nsandbox:\n  routerThreads: 0\nlisten: { api: nowhere }\n",
  );
  expect(code).toBe(1);
  expect(stderr.trim().split("\n").sort()).toEqual([
    '-:2: log.levl: unknown key; the nearest valid key is "level"',
    "-:3: leaderElection: must be true or false",
    "-:5: sandbox.routerThreads: must be at least 1",
    "-:6: listen.api: must be host:port, such as 127.0.0.1:8080 or [::1]:8080",
  ]);
});

test("run refuses a bad config file before it looks for a cluster", async () => {
  const { code, stderr } = await davit(["run", "--config", "-"], {
    stdin: "controllers: [sandboxes]\n",
  });
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/^-:1: controllers\[0\]: must be .*sandbox/),
  ]);
});

test("a manifest is checked against its kind, with the rules that the API server has", async () => {
  const pool = (spec) =>
    `apiVersion: davit.dev/v1alpha1\nkind: SandboxPool\nmetadata: { name: a }\nspec: ${spec}\n`;
  expect((await check(pool("{ warm: 1 }"))).stderr).toBe(
    "-:4: spec: set either template or templateName\n",
  );
  expect((await check(pool("{ templateName: a, wram: 1 }"))).stderr).toContain(
    'nearest valid key is "warm"',
  );
  expect((await check(pool("{}").replace("Pool", "Pol"))).stderr).toBe(
    '-:2: kind: unknown kind; the nearest is "SandboxPool"\n',
  );
});

test("every field of every spec has a description", async () => {
  const undescribed = (schema, path) =>
    Object.entries(schema.properties ?? {}).flatMap(([name, field]) => [
      ...(field.description ? [] : [`${path}.${name}`]),
      ...undescribed(field.items ?? field.additionalProperties ?? field, `${path}.${name}`),
    ]);
  const crds = parseAllDocuments((await davit(["crds"])).stdout).map((document) => document.toJS());
  expect(crds).toHaveLength(parts.flatMap((part) => part.kinds).length);
  expect(
    crds.flatMap(({ spec }) =>
      undescribed(spec.versions[0].schema.openAPIV3Schema.properties.spec, spec.names.kind),
    ),
  ).toEqual([]);
});

test.each([
  ["a long list", "- a\n".repeat(975_000)],
  ["many documents", "---\n".repeat(199_000)],
  ["many errors", `[${",".repeat(399_000)}`],
])(
  "%s is judged within 512 MB",
  async (_name, text) => {
    // A child's peak begins at its parent's, and this process has run other tests.
    const smallParent = `
      const options = { stdio: ["inherit", "ignore", "ignore"] };
      const { exitCode, resourceUsage } = Bun.spawnSync([${JSON.stringify(DAVIT)}, "check", "-"], options);
      console.log(JSON.stringify([exitCode, resourceUsage.maxRSS / 2 ** 20]));`;
    const report = await output([process.execPath, "--eval", smallParent], { stdin: text });
    const [code, megabytes] = JSON.parse(report);
    expect(code).toBeOneOf([0, 1]);
    expect(megabytes).toBeWithin(64, 512);
  },
  60_000,
);
