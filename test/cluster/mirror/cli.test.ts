import { expect, test } from "bun:test";
import { Secrets } from "../../../src/kube/builtin.ts";
import { apply } from "../../support/cluster.ts";
import { davit, ROOT } from "../../support/command.ts";
import { startDavit } from "../../support/davit.ts";
import { K, marked, on, R, scene } from "./objects.ts";

test("status shows the example's targets and problems, before and after davit runs", async () => {
  const { id, home, a, b } = await scene();
  const example = await Bun.file(`${ROOT}/examples/mirror.yaml`).text();
  const maps = on(undefined, "settings");
  await maps.create({ namespace: b }, {});
  await apply(home, example.replace("team-*", `${id}-*`));
  const status = async (...args: string[]) => (await davit([...args, "-n", home])).stdout;
  expect(await status("mirror", "status")).toMatch(new RegExp(`Missing .*${a}/settings`));

  await using _running = await startDavit({ config: { controllers: ["mirror"] } });
  await maps.holds(a, { data: { API_URL: `https://${a}.example.com`, LOG_LEVEL: "info" } });
  const { sources, problems } = JSON.parse(await status("mirror", "status", "-o", "json"));
  expect(sources).toHaveLength(1);
  expect(sources[0].targets).toEqual([
    { target: `${a}/settings`, upToDate: true },
    { target: `${b}/settings`, upToDate: false },
  ]);
  expect(problems).toMatchObject([{ reason: "Conflict", target: `${b}/settings` }]);
  expect(await status("mirror", "status")).toMatch(/settings +kubemirror +1\/2/);
  expect(await status("status")).toContain("1 source, 1 mirror");
});

test("preview shows each namespace's copy, hides Secret values and writes nothing", async () => {
  const { home, a, b, all } = await scene();
  await on(Secrets).create({ namespace: b }, {});
  const preview = (rules: object[]) => {
    const metadata = marked(home, all, { [`${K}transform`]: JSON.stringify({ rules }) });
    const secret = { apiVersion: "v1", kind: "Secret", metadata, stringData: { key: "hunter2" } };
    return davit(["mirror", "preview", "-f", "-"], { stdin: JSON.stringify(secret) });
  };
  const { stdout, code } = await preview([{ path: "data.extra", value: "hunter2" }]);
  expect(code).toBe(0);
  expect(stdout).toContain(`namespace: ${a}`);
  expect(stdout).toContain("extra: (hidden)");
  expect(stdout).toContain(`${b} gets nothing`);
  for (const value of ["hunter2", btoa("hunter2")]) expect(stdout).not.toContain(value);
  expect(await on(Secrets).get(a)).toBeUndefined();

  const broken = await preview([{ path: "data.extra", template: "{{ nope }}" }]);
  expect(broken).toMatchObject({ code: 1, stderr: expect.stringContaining("not a function") });
});

test("status reports keys that have no effect", async () => {
  const { home } = await scene();
  const annotations = { [`${R}reflection-allowed`]: "true", [`${K}sync`]: "true", [`${K}to`]: "a" };
  await on().create({ namespace: home, annotations }, {});
  const { stdout } = await davit(["mirror", "status", "-n", home]);
  for (const said of [/DialectOff .*add reflector/, /UnknownKey .*\/to:/, /LikelyMistake .*label/])
    expect(stdout).toMatch(said);
});

test("davit's own namespace gets the Secret that the config names, and no other", async () => {
  const { home, a, b } = await scene();
  const mirror = { ownNamespaceSecrets: [`${home}/shared`] };
  await using _running = await startDavit({
    config: { controllers: ["mirror"], namespace: a, mirror },
  });
  const [named, other] = [on(Secrets), on(Secrets, "other")];
  const { name: _, ...metadata } = marked(home, `${a},${b}`);
  for (const it of [other, named]) await it.create(metadata, { data: { x: "MQ==" } });
  await named.holds(a, { data: { x: "MQ==" } });
  await named.patch(home, { data: { x: "Mg==" } });
  await named.holds(a, { data: { x: "Mg==" } });
  await other.holds(b);
  expect(await other.get(a)).toBeUndefined();
  await named.remove(home);
  await named.gone(a);
});
