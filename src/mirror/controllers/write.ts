// The writes. Each is conditional on the very object that it was decided from.

import type { KubeClient } from "../../kube/client.ts";
import type { Resource } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { timestamp } from "../../runtime/controller/conditions.ts";
import type { MirrorMark } from "../model.ts";
import type { AnyDraft, AnyObject } from "../objects.ts";
import { marksOf } from "../objects.ts";
import { contentOf, mergePatch } from "../plan/content.ts";
import {
  type Copy,
  draftFor,
  holdsOwnData,
  isUpToDate,
  type Order,
  remainsOf,
} from "../plan/copy.ts";
import { mirrorWrites } from "./metrics.ts";

const IMMUTABLE = /immutable|cannot change|may not change|updates to .* are forbidden/i;

export class MirrorWriter {
  constructor(
    readonly kube: KubeClient,
    readonly resource: Resource<AnyObject>,
  ) {}

  /** Returns the mirror as it then is. */
  async converge(order: Order, copy: Copy, mirror: AnyObject | undefined): Promise<AnyObject> {
    const { kube, resource } = this;
    const draft = draftFor(order, copy, mirror);
    if (mirror && isUpToDate(mirror, draft)) return mirror;
    stamp(draft, order);
    if (!mirror) return this.#counted("create", kube.create(resource, draft));
    try {
      const isShared = order.pull || order.offer.dialect.keysAnnotation !== undefined;
      const write = isShared ? this.#amend(mirror, draft) : kube.replace(resource, draft);
      return await this.#counted("update", write);
    } catch (error) {
      const mayRecreate = !order.pull && !order.offer.neverRecreate && !holdsOwnData(resource);
      if (!mayRecreate || !hasStatus(error, 422) || !IMMUTABLE.test(error.message)) throw error;
    }
    // Keys of the mirror's own must survive; addresses that it was assigned must not.
    const { uid: _uid, resourceVersion: _version, ...metadata } = draft.metadata;
    const keepsKeys = order.offer.dialect.keysAnnotation !== undefined;
    const fresh = keepsKeys ? draft : draftFor(order, copy, undefined);
    return this.#recreate(mirror, { ...fresh, metadata });
  }

  async withdraw(mirror: AnyObject, { dialect, pull }: MirrorMark): Promise<void> {
    const { kube, resource } = this;
    const remains = remainsOf(mirror, dialect, pull);
    if (remains) await this.#counted("update", this.#amend(mirror, remains));
    else await this.#counted("delete", kube.delete(resource, mirror, { ifUnchanged: true }));
  }

  /** For an object that is partly its user's: a PUT would drop kubectl's last-applied record. */
  #amend(mirror: AnyObject, draft: AnyDraft): Promise<AnyObject> {
    const { resourceVersion } = mirror.metadata;
    const metadataOf = (it: AnyDraft) => ({
      ...marksOf(it),
      ownerReferences: it.metadata.ownerReferences,
    });
    return this.kube.patch(this.resource, mirror.metadata, {
      ...mergePatch(contentOf(mirror), contentOf(draft)),
      metadata: { ...mergePatch(metadataOf(mirror), metadataOf(draft)), resourceVersion },
    });
  }

  async #recreate(mirror: AnyObject, draft: AnyDraft): Promise<AnyObject> {
    const { kube, resource } = this;
    // The name is checked last, so "already exists" means that the new object would be accepted.
    await kube.create(resource, draft, { dryRun: true }).catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
    await kube.delete(resource, mirror, { ifUnchanged: true });
    return this.#counted("recreate", kube.create(resource, draft));
  }

  async #counted<T>(action: string, write: Promise<T>): Promise<T> {
    const result = await write;
    mirrorWrites.inc({ kind: this.resource.kind, action });
    return result;
  }
}

function stamp({ metadata }: AnyDraft, { source, offer }: Order): void {
  const stamps = offer.dialect.stampsFor(source, timestamp(Date.now()));
  metadata.annotations = { ...metadata.annotations, ...stamps };
}
