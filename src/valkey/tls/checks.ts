// Whether a certificate will serve, and for how long.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";

const SERVER_AUTH = "1.3.6.1.5.5.7.3.1";
const CLIENT_AUTH = "1.3.6.1.5.5.7.3.2";

export function certificatesIn(pem: string): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((block) => new X509Certificate(block));
}

export function isSignedBy(certificate: X509Certificate, issuer: X509Certificate): boolean {
  return certificate.issuer === issuer.subject && certificate.verify(issuer.publicKey);
}

/** OpenSSL trusts a chain only if it ends at a trusted certificate that signed itself. */
function reachesRoot(
  leaf: X509Certificate,
  links: readonly X509Certificate[],
  trusted: readonly X509Certificate[],
): boolean {
  const reached = new Set([leaf]);
  for (const certificate of reached)
    for (const link of links) if (isSignedBy(certificate, link)) reached.add(link);
  return trusted.some((root) => reached.has(root) && isSignedBy(root, root));
}

/** Why the servers could not work with these, if there is a reason. */
export function tlsProblem(
  { cert, key, ca }: { cert: string; key: string; ca: string },
  now = Date.now(),
): string | undefined {
  try {
    const [chain, roots] = [certificatesIn(cert), certificatesIn(ca)];
    const [leaf] = chain;
    if (!leaf || roots.length === 0) return "tls.crt and ca.crt must hold PEM certificates";
    if (!leaf.checkPrivateKey(createPrivateKey(key))) return "tls.key does not match tls.crt";
    if (Date.parse(leaf.validTo) < now) return "tls.crt has expired";
    if (Date.parse(leaf.validFrom) > now) return "tls.crt is not valid yet";
    if (!chain.some((link) => roots.some((root) => isSignedBy(link, root))))
      return "ca.crt did not sign tls.crt";
    if (!reachesRoot(leaf, [...chain, ...roots], roots))
      return "ca.crt must hold the root CA, and not only an intermediate";
    const usages = leaf.keyUsage ?? [SERVER_AUTH, CLIENT_AUTH];
    if (usages.includes(SERVER_AUTH) && usages.includes(CLIENT_AUTH)) return undefined;
    return "tls.crt must allow both server auth and client auth";
  } catch {
    return "tls.crt, tls.key and ca.crt must be in PEM, with a key that has no passphrase";
  }
}

/** True for the last third of its life. */
export function isDue(certificate: X509Certificate, now = Date.now()): boolean {
  const [from, to] = [Date.parse(certificate.validFrom), Date.parse(certificate.validTo)];
  return now > to - (to - from) / 3;
}

export function covers(certificate: X509Certificate, hosts: readonly string[]): boolean {
  return hosts.every((host) =>
    isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host.replace("*", "pod")),
  );
}
