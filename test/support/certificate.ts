// A self-signed certificate for localhost.
import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

let made: { cert: string; key: string; certFile: string; keyFile: string } | undefined;

/** Self-signed, for localhost and 127.0.0.1. */
export function certificate() {
  if (made) return made;
  const directory = mkdtempSync(join(tmpdir(), "davit-tls-"));
  const [certFile, keyFile] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const { success, stderr } = Bun.spawnSync([
    ..."openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" "),
    ...["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"],
    ...["-out", certFile, "-keyout", keyFile],
  ]);
  if (!success) throw new Error(`openssl failed: ${stderr}`);
  made = {
    cert: readFileSync(certFile, "utf8"),
    key: readFileSync(keyFile, "utf8"),
    certFile,
    keyFile,
  };
  return made;
}
