// Whether a pool takes a claim, before any Pod is touched.

import type { Caller } from "../../../http/keys/key-store.ts";
import { matchesAny } from "../../../lib/glob.ts";
import { dnsName } from "../../../runtime/kinds/names.ts";
import type { PoolTemplate, SandboxPool } from "../../kinds.ts";
import { SandboxError } from "../../model/errors.ts";
import type { SandboxTerms } from "../../model/sandbox.ts";
import { isReserved } from "../../store/marks.ts";

const NAME = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const IMAGE = /^[A-Za-z0-9][-\w.:/@+]{0,511}$/;

/** Throws the reason if not. */
export function admit(
  pool: SandboxPool,
  poolTemplate: PoolTemplate,
  terms: SandboxTerms,
  caller: Caller,
): void {
  const { spec } = pool;
  requireOpen(pool);
  if (poolTemplate.agent === "None") refuseWhatNeedsAgent(terms);
  const permit = (
    what: string,
    value: string,
    field: "allowedImages" | "allowedLabels" | "allowedAnnotations",
  ): void => {
    if (caller.role === "admin" || matchesAny(spec[field], value)) return;
    throw new SandboxError(
      "NOT_ALLOWED",
      `The pool does not allow the ${what} "${value}": see its spec.${field}.`,
    );
  };

  const { containers } = poolTemplate.template.spec;
  const images = {
    ...(terms.image && { [containers[0]?.name ?? ""]: terms.image }),
    ...terms.containerImages,
  };
  for (const [name, image] of Object.entries(images)) {
    const container = containers.find((candidate) => candidate.name === name);
    if (!container) throw invalid(`The pool has no container "${name}".`);
    if (!IMAGE.test(image)) throw invalid(`"${image}" is not the name of an image.`);
    if (image !== container.image) permit("image", image, "allowedImages");
  }
  for (const [key, value] of Object.entries(terms.labels ?? {})) {
    checkKey("label", key, poolTemplate.template.metadata?.labels);
    if (value !== "" && !NAME.test(value))
      throw invalid(`The label "${key}" has a value that Kubernetes does not accept.`);
    permit("label", key, "allowedLabels");
  }
  for (const key of Object.keys(terms.annotations ?? {})) {
    checkKey("annotation", key, poolTemplate.template.metadata?.annotations);
    permit("annotation", key, "allowedAnnotations");
  }
}

export function requireOpen(pool: SandboxPool): void {
  const closed = whyClosed(pool);
  if (closed) throw new SandboxError("POOL_CLOSED", `The pool ${pool.metadata.name} is ${closed}.`);
}

/** A preloaded Pod's files and server would go with its container. */
export function requireSameContainer(
  { metadata, spec }: SandboxPool,
  { image, containerImages = {}, restore }: SandboxTerms & { restore?: unknown },
): void {
  if (restore || image || Object.keys(containerImages).length > 0)
    throw invalid(
      `The pool ${metadata.name} preloads ${spec.preload}, so it takes no other image and no snapshot.`,
    );
}

function refuseWhatNeedsAgent({ envVars = {}, policy }: SandboxTerms): void {
  const what = policy?.autoPause ? "autoPause" : Object.keys(envVars).length > 0 && "envVars";
  if (what) throw invalid(`${what} needs an agent, and the pool has agent: None.`);
}

function whyClosed({ metadata, spec }: SandboxPool): string | undefined {
  if (metadata.deletionTimestamp) return "being deleted";
  if (spec.paused) return "paused";
  return spec.suspend ? "suspended" : undefined;
}

function checkKey(what: string, key: string, ofTemplate: Record<string, string> = {}): void {
  const [name = "", prefix = "none", extra] = key.split("/").reverse();
  if (extra !== undefined || !NAME.test(name) || !dnsName.safeParse(prefix).success)
    throw invalid(`"${key}" is not a valid ${what} key.`);
  if (isReserved(key)) throw invalid(`The ${what} "${key}" is set by davit.`);
  if (Object.hasOwn(ofTemplate, key))
    throw invalid(`The ${what} "${key}" is set by the pool's template.`);
}

function invalid(message: string): SandboxError {
  return new SandboxError("INVALID_REQUEST", message);
}
