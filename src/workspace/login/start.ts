// On every replica: starts the login router once a workspace has a login, and no sooner.

import { Services } from "../../kube/builtin.ts";
import { parseAddress } from "../../lib/address.ts";
import { durationMs } from "../../lib/duration.ts";
import type { LoginSettings as RouterSettings } from "../../router/login/protocol.ts";
import { readSettingFile } from "../../runtime/config/schema.ts";
import type { Context, RunningPart } from "../../runtime/part.ts";
import { LOGIN_LABEL } from "./marks.ts";
import type { LoginRouter } from "./router.ts";
import type { LoginSettings } from "./settings.ts";

export function serveLogins(context: Context, settings: LoginSettings): Omit<RunningPart, "lead"> {
  const ofRouter = routerSettings(context, settings);
  const services = context.watch(Services, { labelSelector: LOGIN_LABEL });
  let loading: Promise<void> | undefined;
  let router: LoginRouter | undefined;
  services.subscribe(() => {
    loading ??= import("./router.ts").then(({ LoginRouter }) => {
      router = new LoginRouter(context, ofRouter, services);
    });
  }, context.signal);
  return {
    notReady() {
      if (!services.synced) return services.problem ?? "the logins have not been read yet";
      return router ? router.problem : loading && "the login router is starting";
    },
    async stop() {
      if (!loading) return;
      await Promise.all([loading, context.clock.sleep(durationMs(settings.shutdownDelay))]);
      await router?.drain();
    },
  };
}

/** Files are read at once, so that a missing one stops davit and not someone's login. */
function routerSettings({ config }: Context, settings: LoginSettings): RouterSettings {
  const read = (file: string | undefined) => file && readSettingFile(config, file).trim();
  const { oidc } = settings;
  return {
    listen: parseAddress(config.listen.workspaces),
    sessionMs: durationMs(settings.sessionLifetime),
    oidc: oidc && { ...oidc, clientSecret: read(oidc.clientSecretFile), ca: read(oidc.caFile) },
  };
}
