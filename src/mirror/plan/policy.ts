// What may be mirrored, from where and to where, for one kind.
import { MIRROR_ANNOTATION } from "../../kube/copies.ts";

import type { KubeObject, Resource } from "../../kube/resource.ts";
import { DNS_LABEL } from "../../runtime/kinds/names.ts";
import { ALLOW_MIRRORS_LABEL, kubemirror } from "../dialects/kubemirror.ts";
import { reflector } from "../dialects/reflector.ts";
import { replicator } from "../dialects/replicator.ts";
import { groupKindOf } from "../kinds/names.ts";
import { recordOf } from "../marks.ts";
import { glob, type NameTest } from "../matching/patterns.ts";
import type { Dialect, MirrorMark, Place } from "../model.ts";
import type { Fields } from "../objects.ts";
import { marksOf } from "../objects.ts";
import type { MirrorSettings } from "../settings.ts";

export const DIALECTS = [kubemirror, reflector, replicator];
const REFUSED_TYPES =
  /^(kubernetes\.io\/service-account-token$|bootstrap\.kubernetes\.io\/token$|helm\.sh)/;

export class Policy {
  /** Those that are switched on and know this kind. */
  readonly dialects: readonly Dialect[];
  readonly maxTargets: number;
  readonly #ownNamespaceSources: readonly string[];
  readonly #isExcluded: NameTest;
  readonly #isIncluded: NameTest;
  readonly #maySend: NameTest;

  constructor(
    readonly resource: Resource,
    settings: MirrorSettings,
    readonly ownNamespace: string,
  ) {
    this.dialects = DIALECTS.filter(
      ({ name, onlyKinds }) =>
        settings.dialects.includes(name) && (onlyKinds?.includes(groupKindOf(resource)) ?? true),
    );
    this.maxTargets = settings.maxTargets;
    this.#ownNamespaceSources =
      groupKindOf(resource) === "Secret" ? settings.ownNamespaceSecrets : [];
    this.#isExcluded = anyOf(settings.excludedNamespaces);
    this.#isIncluded = anyOf(settings.includedNamespaces);
    this.#maySend = anyOf(settings.sourceNamespaces);
  }

  /** Whether all of the kind's metadata is watched at all times, rather than what has a label. */
  get seesAll(): boolean {
    return (
      ["Secret", "ConfigMap"].includes(groupKindOf(this.resource)) ||
      this.dialects.some(({ onlyKinds }) => onlyKinds)
    );
  }

  /** The dialects in which the object is a source. A mirror is never one. */
  dialectsOf(object: KubeObject): Dialect[] {
    const marks = marksOf(object);
    const spoken = this.dialects.filter((dialect) => dialect.isSource(marks));
    return spoken.length === 0 || isCopy(object) ? [] : spoken;
  }

  mirrorMarkOf(object: KubeObject): MirrorMark | undefined {
    return claimIn(this.dialects, object);
  }

  whyNotFrom(namespace: string | undefined = ""): string | undefined {
    if (namespace === this.ownNamespace) return "nothing is mirrored out of davit's own namespace";
    return this.#maySend(namespace) ? undefined : `${namespace} is not in mirror.sourceNamespaces`;
  }

  whyNotTo({ name, labels }: Place, source = ""): string | undefined {
    if (name === this.ownNamespace && !this.#ownNamespaceSources.includes(source))
      return `${name} is davit's own namespace, which takes only the Secrets in mirror.ownNamespaceSecrets`;
    if (this.#isExcluded(name)) return `${name} is in mirror.excludedNamespaces`;
    if (!this.#isIncluded(name)) return `${name} is not in mirror.includedNamespaces`;
    if (labels[ALLOW_MIRRORS_LABEL] !== "false") return undefined;
    return `${name} has opted out with ${ALLOW_MIRRORS_LABEL}=false`;
  }

  whyNotContent(object: object): string | undefined {
    const type = String((object as Fields).type);
    const isRefused = groupKindOf(this.resource) === "Secret" && REFUSED_TYPES.test(type);
    return isRefused ? `Secrets of type ${type} are never mirrored` : undefined;
  }
}

/** In any dialect, whether or not that is switched on. */
export function isCopy(object: KubeObject): boolean {
  return claimIn(DIALECTS, object) !== undefined;
}

export function isSourceKey(key: string): boolean {
  const [namespace = "", name = "", ...rest] = key.split("/");
  return DNS_LABEL.test(namespace) && !/^\.{0,2}$|%/.test(name) && rest.length === 0;
}

function claimIn(dialects: readonly Dialect[], object: KubeObject): MirrorMark | undefined {
  if (!object.metadata.annotations) return undefined;
  const marks = marksOf(object);
  const claims = dialects.flatMap((dialect) => {
    const mark = dialect.mirrorMarkOf(marks);
    return mark ? [{ dialect, ...mark }] : [];
  });
  const pull = claims.find((mark) => mark.pull);
  const record = recordOf(object);
  // An object that once pulled is still its user's.
  if (pull || record?.pull) return pull;
  const dialect = dialects.find(({ name }) => name === record?.dialect) ?? claims[0]?.dialect;
  if (!dialect) return undefined;
  const source = marks.annotations[MIRROR_ANNOTATION] ?? claims[0]?.source;
  if (source === undefined) return claims[0];
  // A pushed mirror has its source's name, elsewhere. Anything else is a user's copy of one.
  const { namespace, name } = object.metadata;
  const isPushed =
    isSourceKey(source) && source.endsWith(`/${name}`) && !source.startsWith(`${namespace}/`);
  return isPushed ? { dialect, pull: false, source } : undefined;
}

function anyOf(patterns: readonly string[]): NameTest {
  const tests = patterns.map(glob);
  return (name) => tests.some((test) => test(name));
}
