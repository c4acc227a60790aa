// The certificates that davit makes itself.
import "reflect-metadata";
import { createPrivateKey, createPublicKey, generateKeyPairSync, randomBytes } from "node:crypto";
import * as x509 from "@peculiar/x509";

const DAY_MS = 86_400_000;
const AUTHORITY_DAYS = 3650;
const SERVER_DAYS = 365;
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** A renewed CA keeps its key and name, so what either of the two signed is good under both. */
export async function issueAuthority(
  name: string,
  key = newKey(),
  now = Date.now(),
): Promise<KeyPair> {
  const subject = `CN=${name} CA, O=davit`;
  const { keyCertSign, cRLSign } = x509.KeyUsageFlags;
  const extensions = [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(keyCertSign | cRLSign, true),
  ];
  const validity = period(now, AUTHORITY_DAYS);
  return { key, cert: await sign({ subject, issuer: subject, extensions, ...validity }, key, key) };
}

export async function issueServer(
  authority: KeyPair,
  hosts: readonly string[],
  now = Date.now(),
): Promise<KeyPair> {
  const key = newKey();
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const extensions = [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    // The servers are also each other's clients.
    new x509.ExtendedKeyUsageExtension([serverAuth, clientAuth]),
    new x509.SubjectAlternativeNameExtension(
      hosts.map((value) => ({ type: /^[\d.]+$|:/.test(value) ? "ip" : "dns", value })),
    ),
  ];
  const issuer = new x509.X509Certificate(authority.cert).subject;
  const fields = { subject: "CN=valkey", issuer, extensions, ...period(now, SERVER_DAYS) };
  return { key, cert: await sign(fields, key, authority.key) };
}

function newKey(): string {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return privateKey.export({ type: "pkcs8", format: "pem" }).toString();
}

function period(now: number, days: number) {
  // Clocks differ.
  return { notBefore: new Date(now - DAY_MS / 24), notAfter: new Date(now + days * DAY_MS) };
}

async function sign(
  fields: ReturnType<typeof period> & {
    subject: string;
    issuer: string;
    extensions: x509.Extension[];
  },
  subjectKey: string,
  issuerKey: string,
): Promise<string> {
  const publicOf = (key: string) =>
    new x509.PublicKey(
      new Uint8Array(createPublicKey(key).export({ type: "spki", format: "der" })),
    );
  const pkcs8 = new Uint8Array(
    createPrivateKey(issuerKey).export({ type: "pkcs8", format: "der" }),
  );
  const certificate = await x509.X509CertificateGenerator.create({
    ...fields,
    extensions: [
      ...fields.extensions,
      await x509.SubjectKeyIdentifierExtension.create(publicOf(subjectKey)),
      await x509.AuthorityKeyIdentifierExtension.create(publicOf(issuerKey)),
    ],
    serialNumber: `1${randomBytes(16).toString("hex").slice(1)}`,
    signingAlgorithm: ALGORITHM,
    publicKey: publicOf(subjectKey),
    signingKey: await crypto.subtle.importKey("pkcs8", pkcs8, ALGORITHM, false, ["sign"]),
  });
  return `${certificate.toString("pem")}\n`;
}
