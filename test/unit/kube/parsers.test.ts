import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { Pods } from "../../../src/kube/builtin.ts";
import { parseKubeconfig, selectLogin } from "../../../src/kube/kubeconfig.ts";
import { parseQuantity } from "../../../src/kube/quantity.ts";
import { isNewer, pathOf } from "../../../src/kube/resource.ts";
import { LineSplitter } from "../../../src/lib/streams.ts";

const seeded = { seed: 1, numRuns: 300 };

test("lines come out whole, wherever the chunks end", async () => {
  const line = fc
    .string({ unit: "grapheme", minLength: 1 })
    .filter((text) => !/[\n\ufeff]/.test(text));
  const whole = (lines, size) => {
    const bytes = Buffer.from(lines.map((text) => `${text}\n`).join(""));
    const splitter = new LineSplitter();
    const found = [];
    for (let i = 0; i < bytes.length; i += size)
      found.push(...splitter.push(bytes.subarray(i, i + size)));
    expect([found, splitter.unfinished]).toEqual([lines, false]);
  };
  await fc.assert(fc.property(fc.array(line), fc.integer({ min: 1, max: 9 }), whole), seeded);
});

test("resourceVersions order as integers of any length", async () => {
  const version = fc.bigInt({ min: 0n, max: 10n ** 30n });
  await fc.assert(
    fc.property(version, version, (a, b) => isNewer(String(a), String(b)) === a > b),
    seeded,
  );
});

test.each([
  ["250m", 0.25],
  ["1Gi", 2 ** 30],
  ["1.5k", 1500],
  ["1e3", 1000],
  ["2E", 2e18],
  ["1GB", undefined],
  ["", undefined],
])("the quantity %p is %p", (text, value) => {
  expect(parseQuantity(text)).toBe(value);
});

test("a name cannot leave its place in a path", () => {
  expect(pathOf(Pods, { namespace: "a", name: "../b?x" })).toBe(
    "/api/v1/namespaces/a/pods/..%2Fb%3Fx",
  );
  for (const name of ["", ".", ".."])
    expect(() => pathOf(Pods, { namespace: "a", name })).toThrow("not a name");
});

test("of several kubeconfigs the first wins, and paths are taken from each one's folder", () => {
  const first = parseKubeconfig(
    Buffer.from("current-context: c\nusers: [{ name: u, user: { tokenFile: token } }]"),
    "/a/config",
  );
  const second = parseKubeconfig(
    Buffer.from(
      "current-context: other\ncontexts: [{ name: c, context: { cluster: k, user: u, namespace: n } }]\nclusters: [{ name: k, cluster: { server: s, certificate-authority: ca } }]\nusers: [{ name: u, user: { token: loses } }]",
    ),
    "/b/config",
  );
  expect(selectLogin([first, second])).toEqual({
    cluster: { server: "s", "certificate-authority": "/b/ca" },
    user: { tokenFile: "/a/token" },
    namespace: "n",
  });
  expect(() => selectLogin([first, second], "absent")).toThrow('no context named "absent"');
});

test("a broken kubeconfig's text stays out of the error", () => {
  expect(() => parseKubeconfig(Buffer.from("token: hunter2: ["))).toThrow(
    /^(line:1: is not valid YAML\n?)+$/,
  );
});
