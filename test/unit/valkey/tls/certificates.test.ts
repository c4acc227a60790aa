import { expect, test } from "bun:test";
import { issueAuthority, issueServer } from "../../../../src/valkey/tls/authority.ts";
import { certificatesIn, covers, isDue, tlsProblem } from "../../../../src/valkey/tls/checks.ts";

const DAY = 86_400_000;
const hosts = ["cache.shop.svc", "*.cache-headless.shop.svc", "192.0.2.1"];
const authority = await issueAuthority("cache");
const server = await issueServer(authority, hosts);
const good = { ...server, ca: authority.cert };

test("a certificate names its hosts, and is renewed well before it ends", () => {
  const [leaf] = certificatesIn(server.cert);
  expect([covers(leaf, hosts), covers(leaf, ["other"])]).toEqual([true, false]);
  expect([200, 250].map((days) => isDue(leaf, Date.now() + days * DAY))).toEqual([false, true]);
});

test("a renewed CA stands in for the old one", async () => {
  const renewed = await issueAuthority("cache", authority.key);
  expect(renewed.cert).not.toBe(authority.cert);
  expect(tlsProblem({ ...good, ca: renewed.cert })).toBeUndefined();
});

test("each fault in a Secret is named", async () => {
  const other = await issueAuthority("cache");
  expect(tlsProblem({ ...good, key: other.key })).toContain("does not match");
  expect(tlsProblem({ ...good, ca: other.cert })).toContain("did not sign");
  expect(tlsProblem({ ...good, key: "junk" })).toContain("PEM");
  expect(tlsProblem(good, Date.now() + 400 * DAY)).toContain("expired");
});

test("a chain must end at a root in ca.crt", async () => {
  // Only names and signatures are checked here, so any certificate can stand for an intermediate.
  const middle = await issueServer(authority, hosts);
  const { cert, key } = await issueServer(middle, hosts);
  expect(tlsProblem({ cert, key, ca: middle.cert })).toContain("root CA");
  expect(tlsProblem({ cert: cert + middle.cert + authority.cert, key, ca: middle.cert })).toContain(
    "root CA",
  );
  expect(tlsProblem({ cert, key, ca: middle.cert + authority.cert })).toBeUndefined();
  expect(tlsProblem({ cert: cert + middle.cert, key, ca: authority.cert })).toBeUndefined();
});
