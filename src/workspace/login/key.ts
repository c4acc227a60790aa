// The key that signs sessions. All replicas share it, and deleting it logs everyone out.

import { keyIn } from "../../http/keys/secrets.ts";
import { type Secret, Secrets, secretData } from "../../kube/builtin.ts";
import type { Informer } from "../../kube/informer.ts";
import { hasStatus } from "../../kube/transport.ts";
import { randomHex } from "../../lib/digest.ts";
import type { Context } from "../../runtime/part.ts";
import { KEY_SECRET } from "./marks.ts";

export class LoginKey {
  readonly secrets: Informer<Secret>;

  constructor(readonly context: Context) {
    const { namespace } = context.config;
    const fieldSelector = `metadata.name=${KEY_SECRET}`;
    this.secrets = context.watch(Secrets, { namespace, fieldSelector });
  }

  get value(): string | undefined {
    return keyIn(this.secrets.list()[0]);
  }

  /** Any replica may be the one to make it. */
  async provide(): Promise<void> {
    if (!this.secrets.synced || this.secrets.size > 0) return;
    const { kube, config, log } = this.context;
    const metadata = { namespace: config.namespace, name: KEY_SECRET };
    try {
      const data = secretData({ key: randomHex(32) });
      this.secrets.absorb(await kube.create(Secrets, { metadata, data }));
      log.info({ secret: KEY_SECRET, namespace: config.namespace }, "Created a key");
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
    }
  }
}
