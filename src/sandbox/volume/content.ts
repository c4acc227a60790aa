// Reads and writes a volume with no sandbox of the tenant's, through one of davit's own.
//
// That helper is claimed with the volume's id as its Idempotency-Key, so all replicas share it, and
// it ends by its idle timeout.

import { VOLUME_MOUNT_PATH } from "../../agent/contract.ts";
import { PersistentVolumeClaims } from "../../kube/builtin.ts";
import { SandboxError } from "../model/errors.ts";
import { ENDINGS, type PlacedSandbox } from "../model/sandbox.ts";
import type { LocalActivity } from "../service/activity.ts";
import { DAVIT, type SandboxService } from "../service/sandboxes.ts";
import type { Volume } from "./volumes.ts";

/** In a helper's metadata. */
const HELPER_MARK = "davit.dev/volume";
const HELPER_IDLE_TIMEOUT = "2m";

export class VolumeContent {
  constructor(
    readonly sandboxes: SandboxService,
    readonly activity: LocalActivity,
  ) {}

  /** `path` is the agent's, with its query. */
  async call(
    volume: Volume,
    path: string,
    request: Request,
    until: AbortSignal,
  ): Promise<Response> {
    const helper = await this.#helperOf(volume, until);
    const { status, body } = await this.activity.during(helper.id, until, () =>
      this.sandboxes.agents.relay(helper, path, request, until),
    );
    // The bytes are a tenant's, and must not become a page on the API's origin.
    const isFile = status === 200 && request.method === "GET" && path.startsWith("/volume/file");
    const headers = { "content-type": isFile ? "application/octet-stream" : "application/json" };
    return new Response(body, { status, headers });
  }

  async delete({ id, namespace, name, claim }: Volume): Promise<void> {
    const { store } = this.sandboxes;
    const mounting = store.cache
      .list()
      .filter((it) => it.namespace === namespace && !it.ending)
      .filter(({ options }) => options.volumes?.some((mount) => mount.name === name));
    const user = mounting.find(({ metadata }) => metadata[HELPER_MARK] !== id);
    if (user)
      throw new SandboxError("CONFLICT", `The sandbox ${user.id} has the volume. End it first.`);
    await store.kube.delete(PersistentVolumeClaims, claim);
    for (const helper of mounting) await store.end(helper, ENDINGS.completed);
  }

  #helperOf({ id, namespace, name }: Volume, signal: AbortSignal): Promise<PlacedSandbox> {
    const request = {
      namespace,
      pool: this.sandboxes.volumes.poolIn(DAVIT, namespace).metadata.name,
      needsAgent: true,
      access: "private",
      internet: false,
      privateLoopback: true,
      metadata: { [HELPER_MARK]: id },
      idleTimeout: HELPER_IDLE_TIMEOUT,
      idempotencyKey: id,
      options: { volumes: [{ name, path: VOLUME_MOUNT_PATH }] },
    } as const;
    return this.sandboxes.create(DAVIT, request, signal);
  }
}
