// What a build is to do: which pool it runs in, and which of its steps the cache may stand in for.

import type { BuildStep } from "../../agent/contract.ts";
import { hashOf } from "../../lib/digest.ts";
import { matchesAny } from "../../lib/glob.ts";
import type { PoolTemplate, SandboxPool } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";

/** What the SDKs build from unless they are told otherwise. */
const BASE_IMAGE = "e2bdev/base:latest";

export interface Recipe {
  readonly steps: readonly (BuildStep & {
    readonly filesHash?: string | undefined;
    readonly force?: boolean | undefined;
  })[];
  readonly startCmd?: string | undefined;
  readonly readyCmd?: string | undefined;
  /** Uses nothing from the cache. */
  readonly force?: boolean | undefined;
}

export interface PlannedStep extends BuildStep {
  /** As the SDKs number it, to point at the user's line. */
  readonly label: string;
  readonly filesHash?: string | undefined;
  /** Stands for the base and every step up to this one. */
  readonly cacheKey: string;
  readonly mayBeCached: boolean;
}

export function planSteps(
  baseKey: unknown,
  { steps, startCmd, readyCmd, force }: Recipe,
): PlannedStep[] {
  const all: (Recipe["steps"][number] & { label: string })[] = [
    { label: "base", type: "ACCOUNT", args: [] },
    ...steps.map((step, i) => ({ ...step, label: String(i + 1) })),
  ];
  if (startCmd || readyCmd)
    all.push({ label: "finalize", type: "START", args: [startCmd ?? "", readyCmd ?? ""] });
  let cacheKey = hashOf(baseKey, 64);
  let mayBeCached = !force;
  return all.map(({ label, type, args, filesHash, force: isForced }) => {
    cacheKey = hashOf([cacheKey, type, args, filesHash ?? ""], 64);
    mayBeCached &&= !isForced;
    return { label, type, args, filesHash, cacheKey, mayBeCached };
  });
}

/** `python` and `docker.io/library/python:latest` are one image. */
export function shortImageName(image: string): string {
  const name = image.replace(/^((index\.)?docker\.io\/)?(library\/)?/, "");
  return /[:@][^/]*$/.test(name) ? name : `${name}:latest`;
}

export interface PoolChoice {
  readonly pool: SandboxPool;
  readonly template: PoolTemplate | undefined;
}

/** The pool that runs this image, or else one that allows it. `image` is set if it must be swapped in. */
export function poolFor(
  image: string,
  choices: readonly PoolChoice[],
): { pool: SandboxPool; image: string } {
  const able = choices.flatMap(({ pool, template }) =>
    template &&
    template.agent !== "None" &&
    pool.spec.recycle === "Replace" &&
    !pool.spec.suspend &&
    !pool.spec.preload
      ? [{ pool, image: template.template.spec.containers[0]?.image ?? "" }]
      : [],
  );
  const wanted = shortImageName(image);
  const running =
    able.find((it) => shortImageName(it.image) === wanted) ??
    able.find(({ pool }) => wanted === BASE_IMAGE && pool.metadata.name === "base");
  if (running) return running;
  const allowing = able.find(({ pool }) => matchesAny(pool.spec.allowedImages, image));
  if (allowing) return { pool: allowing.pool, image };
  const advice =
    wanted === BASE_IMAGE
      ? "Make a pool called base."
      : "Make one that runs it, or add it to a pool's spec.allowedImages.";
  throw new SandboxError(
    "NOT_ALLOWED",
    `No SandboxPool with an agent and recycle: Replace can run the image ${image}. ${advice}`,
  );
}
