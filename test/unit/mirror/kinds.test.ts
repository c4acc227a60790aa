import { expect, test } from "bun:test";
import { Secrets } from "../../../src/kube/builtin.ts";
import { chooseKinds } from "../../../src/mirror/kinds/choice.ts";
import { guessPlural, kindNameOf, parseKindName } from "../../../src/mirror/kinds/names.ts";
import { mirrorPart } from "../../../src/mirror/part.ts";
import { Policy } from "../../../src/mirror/plan/policy.ts";
import { mirrorSettings } from "../../../src/mirror/settings.ts";

const verbs = ["get", "list", "watch", "create", "update", "delete"];
const resources = [
  ...["Secret.v1", "Pod.v1", "Deployment.v1.apps", "Role.v1.rbac.authorization.k8s.io"],
  ...["NetworkPolicy.v1.networking.k8s.io", "Valkey.v1alpha1.davit.dev"],
  ...["Event.v2.example.com", "Event.v1.example.com"],
].map((name) => ({ ...parseKindName(name), verbs }));

function choose(kinds: unknown, stale: string[] = []) {
  const choice = chooseKinds(mirrorSettings.parse({ kinds }), { resources, stale: new Set(stale) });
  return [choice.allowed.map(kindNameOf), [...choice.problems.keys()]];
}

test("discover takes one version of each harmless kind, and whatever is named", () => {
  expect(choose("discover")).toEqual([["Secret.v1", "Event.v2.example.com"], []]);
  expect(choose(["discover", "Deployment.v1.apps", "Event.v1.example.com"])).toEqual([
    ["Deployment.v1.apps", "Event.v1.example.com", "Secret.v1"],
    [],
  ]);
});

test("a kind in a stale group is unknown rather than gone", () => {
  expect(choose(["A.v1.a.io", "B.v1.b.io"], ["a.io/v1"])).toEqual([[], ["B.v1.b.io"]]);
});

test("davit's own kinds, misspelt kinds and second versions are refused", () => {
  for (const kinds of [["Stack.v1alpha1.davit.dev"], ["secrets"], ["A.v1.a.io", "A.v2.a.io"]])
    expect(mirrorSettings.safeParse({ kinds }).success).toBe(false);
});

test("the rights follow the kinds", () => {
  const rules = mirrorPart.rules(mirrorSettings.parse({ kinds: ["Ingress.v1.networking.k8s.io"] }));
  expect(rules.map((rule) => `${rule.apiGroups}/${rule.resources}`)).toEqual([
    "/namespaces",
    "networking.k8s.io/ingresses",
  ]);
  expect(["NetworkPolicy", "Gateway", "Endpoints"].map(guessPlural).join()).toBe(
    "networkpolicies,gateways,endpoints",
  );
});

test("a token Secret is refused", () => {
  const policy = new Policy(Secrets, mirrorSettings.parse({}), "davit-system");
  expect(policy.whyNotContent({ type: "kubernetes.io/service-account-token" })).toContain("never");
  expect(policy.whyNotContent({ type: "kubernetes.io/tls" })).toBeUndefined();
});
