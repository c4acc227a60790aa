// E2B's routes for volumes. Those for their content take the volume's token, and no API key.

import { z } from "zod";
import { type App, jsonBody } from "../../../http/app.ts";
import { SandboxError } from "../../model/errors.ts";
import { scopeOf } from "../../service/catalog.ts";
import type { Volume } from "../../volume/volumes.ts";
import type { ApiServices } from "../shared.ts";
import { hidden, splitName } from "./conventions.ts";
import { volumeName } from "./schemas.ts";

export const VOLUME_CONTENT_PATH = "/volumecontent/:id/:call{file|dir|path}";

export function addE2bVolumeRoutes(
  app: App,
  { sandboxes, volumeContent, gateway }: ApiServices,
): void {
  const { volumes } = sandboxes;
  const namesOf = ({ id, name }: Volume) => ({ volumeID: id, name });
  // Without `domain`, an SDK that lacks E2B_VOLUME_API_URL would send the token to a third party.
  const withToken = (volume: Volume) => ({
    ...namesOf(volume),
    token: volumes.tokenOf(volume),
    domain: gateway.domain,
  });

  const name = z
    .string()
    .transform(splitName)
    .pipe(z.object({ name: volumeName, namespace: z.string().or(z.undefined()) }));
  const body = jsonBody(z.object({ name }));
  app.openapi({ ...hidden, method: "post", path: "/volumes", request: { body } }, async (c) => {
    const { name, namespace } = c.req.valid("json").name;
    return c.json(withToken(await volumes.create(c.var.caller, namespace, name)), 201);
  });

  app.get("/volumes", async (c) => c.json((await volumes.list(c.var.caller)).map(namesOf)));

  app.get("/volumes/:id", async (c) =>
    c.json(withToken(await volumes.get(c.req.param("id"), scopeOf(c.var.caller)))),
  );

  app.delete("/volumes/:id", async (c) => {
    await volumeContent.delete(await volumes.get(c.req.param("id"), scopeOf(c.var.caller)));
    return c.body(null, 204);
  });

  app.all(VOLUME_CONTENT_PATH, async (c) => {
    const { id = "", call } = c.req.param();
    const { server, request, closing } = c.env;
    if (!volumes.opens(id, c.req.header("authorization")?.replace(/^Bearer /i, "") ?? ""))
      throw new SandboxError("UNAUTHENTICATED", "Send the volume's token as a bearer token.");
    server.timeout(request, 0);
    const path = `/volume/${call}${new URL(c.req.url).search}`;
    const signal = AbortSignal.any([request.signal, closing]);
    return volumeContent.call(await volumes.get(id, undefined), path, c.req.raw, signal);
  });
}
