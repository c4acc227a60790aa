// What the translation of each service reads, and adds to.
import { hashOf } from "../../../lib/digest.ts";
import { fitName } from "../../../runtime/kinds/names.ts";
import type { Scalar, StackVolume } from "../../../workloads/spec/schema.ts";
import type { Place } from "../findings.ts";
import type { Service } from "../read/model.ts";
import type { Project } from "../read/project.ts";

/** A Secret holds 1 MiB. */
export const MAX_SECRET_BYTES = 1_000_000;
export interface Subject {
  readonly id: string;
  readonly service: Service;
  readonly place: Place;
}

export class Translation {
  readonly volumes = new Map<string, StackVolume>();
  /** What goes into the stack's Secret, by key. */
  readonly hidden = new Map<string, Buffer>();
  #bytes = 0;

  constructor(
    readonly project: Project,
    readonly secretName: string,
  ) {}

  /** Keeps a value out of the Stack. One `label` must always stand for the same value. */
  hide(label: string, bytes: Buffer, place: Place): Scalar {
    const key = `${fitName(label.replace(/[^\w.-]+/g, "_"), 200).replace(/^\.+/, "")}.${hashOf(label, 6)}`;
    if (!this.hidden.has(key)) {
      const wasWithin = this.#bytes <= MAX_SECRET_BYTES;
      this.#bytes += bytes.length;
      if (wasWithin && this.#bytes > MAX_SECRET_BYTES)
        place.refuse(
          `takes the project's files and secrets over the limit of ${MAX_SECRET_BYTES} bytes; put large files into the image`,
        );
      this.hidden.set(key, bytes);
    }
    return { kind: "secret", reference: { source: "secret-store", ref: this.secretName, key } };
  }
}
