import type { Command } from "commander";
import { type Address, parseAddress } from "../../lib/address.ts";
import { UserError } from "../../lib/errors.ts";
import { parts } from "../../parts.ts";
import { envoyConfig } from "../../router/envoy-config.ts";
import { loadConfig } from "../../runtime/config/load.ts";
import { address } from "../../runtime/config/schema.ts";
import type { SandboxSettings } from "../../sandbox/settings.ts";
import { print, toYaml } from "../output.ts";

interface Options {
  config?: string;
  listen: string;
  extProc?: string;
  caFile?: string;
  serverName?: string;
  certFile?: string;
  keyFile?: string;
  trustedHops: string;
}

export function define(command: Command): void {
  command
    .option(
      "--config <file>",
      "davit's config file, for the ExtProc's address and whether it has TLS",
    )
    .option("--listen <host:port>", "where Envoy takes requests for sandboxes", "127.0.0.1:8092")
    .option("--ext-proc <host:port>", "where Envoy finds davit's ExtProc; default: listen.extProc")
    .option("--ca-file <file>", "the authority of the ExtProc's certificate; turns TLS to it on")
    .option("--server-name <name>", "the name in that certificate; default: the ExtProc's host")
    .option("--cert-file <file>", "a certificate for Envoy to serve clients with")
    .option("--key-file <file>", "its private key")
    .option("--trusted-hops <count>", "balancers in front whose X-Forwarded-* to believe", "0")
    .action(printConfig);
}

async function printConfig(options: Options): Promise<void> {
  const { caFile, serverName, certFile, keyFile } = options;
  if (!certFile !== !keyFile) throw new UserError("--cert-file and --key-file go together");
  if (!/^\d$/.test(options.trustedHops)) throw new UserError("--trusted-hops must be from 0 to 9");
  const config = await loadConfig(parts, options.config);
  const hasTls = caFile ?? (config.settings.sandbox as SandboxSettings).tls.extProc;
  const { host, port } = addressOf("--ext-proc", options.extProc ?? config.listen.extProc);
  const reachable = { "0.0.0.0": "127.0.0.1", "::": "::1" }[host] ?? host;
  const envoy = envoyConfig({
    listen: {
      ...addressOf("--listen", options.listen),
      trustedHops: Number(options.trustedHops),
      tls: certFile && keyFile ? { certFile, keyFile } : undefined,
    },
    extProc: { host: reachable, port, tls: hasTls ? { caFile, serverName } : undefined },
  });
  await print(toYaml(envoy));
}

function addressOf(flag: string, text: string): Address {
  if (!address.safeParse(text).success)
    throw new UserError(`${flag} must be host:port, such as 127.0.0.1:8092`);
  return parseAddress(text);
}
