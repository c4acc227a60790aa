// What `davit run` does once its process is set up.

import { findLogin, type LoginOptions } from "../kube/credentials.ts";
import { parts } from "../parts.ts";
import { loadConfig } from "../runtime/config/load.ts";
import { createLogger } from "../runtime/log.ts";
import { connect } from "../runtime/process/connect.ts";
import { Manager } from "../runtime/process/manager.ts";
import { routerPart } from "../sandbox/part.ts";
import { version } from "../version.ts";

export async function serve(
  options: LoginOptions & { config?: string; set?: string[]; routerOnly?: boolean },
  stop: AbortSignal,
): Promise<void> {
  const config = await loadConfig(parts, options.config, options.set);
  const kube = connect(findLogin(options)).within({ namespaces: config.namespaces });
  const log = createLogger(config.log);
  // One stray rejection must not take the sandboxes' routes down with it.
  process.on("unhandledRejection", (err) => log.error({ err }, "A fault was not handled"));
  const readOnly = options.routerOnly ?? false;
  const running = readOnly
    ? [routerPart]
    : parts.filter(({ name }) => config.controllers.includes(name));
  log.info({ version, parts: running.map(({ name }) => name), listen: config.listen }, "Starting");
  await new Manager({ config, parts: running, kube, log, readOnly }).run(stop);
}
