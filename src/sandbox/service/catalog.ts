// The pools and templates, as a caller may see them. Another tenant's things look exactly like
// things that do not exist.

import type { Caller } from "../../http/keys/key-store.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Informer } from "../../kube/informer.ts";
import type { KubeObject } from "../../kube/resource.ts";
import { keyOf } from "../../kube/resource.ts";
import { dnsLabel } from "../../runtime/kinds/names.ts";
import type { Context } from "../../runtime/part.ts";
import type { PoolTemplate, SandboxPool, SandboxTemplate } from "../kinds.ts";
import { SandboxPools, SandboxTemplates } from "../kinds.ts";
import { SandboxError } from "../model/errors.ts";

/** Undefined for the admin, who sees every namespace. */
export function scopeOf(caller: Caller): string | undefined {
  return caller.role === "tenant" ? caller.namespace : undefined;
}

/** The one namespace to look in, if there is one: a tenant's own, or the one the admin asked for. */
export function namespaceFor(caller: Caller, asked: string | undefined): string | undefined {
  const own = scopeOf(caller);
  if (own === undefined || asked === undefined || asked === own) return own ?? asked;
  throw new SandboxError("NOT_ALLOWED", `This key opens only the namespace ${own}.`);
}

const byKey = (a: KubeObject, b: KubeObject): number =>
  keyOf(a.metadata).localeCompare(keyOf(b.metadata));

export class Catalog {
  readonly pools: Informer<SandboxPool>;
  readonly templates: Informer<SandboxTemplate>;
  readonly #kube: KubeClient;

  constructor(context: Context) {
    this.pools = context.watch(SandboxPools);
    this.templates = context.watch(SandboxTemplates);
    this.#kube = context.kube;
  }

  get isConfined(): boolean {
    return this.#kube.isOutOfSight(SandboxTemplates);
  }

  listPools(caller: Caller, namespace: string | undefined): SandboxPool[] {
    const only = namespaceFor(caller, namespace);
    return this.pools
      .list()
      .filter(({ metadata }) => !only || metadata.namespace === only)
      .sort(byKey);
  }

  /** A pool or template that was applied a moment ago may not be in the cache yet. */
  async pool(caller: Caller, asked: string | undefined, name: string): Promise<SandboxPool> {
    const namespace = namespaceFor(caller, asked) ?? "default";
    const mayExist = dnsLabel.safeParse(namespace).success && dnsLabel.safeParse(name).success;
    const pool = mayExist
      ? await this.pools.getOrFetch(this.#kube, { namespace, name })
      : undefined;
    const templateName = pool?.spec.templateName;
    if (templateName) await this.templates.getOrFetch(this.#kube, { name: templateName });
    if (pool) return pool;
    const names = this.listPools(caller, namespace).map(({ metadata }) => metadata.name);
    const hint =
      names.length > 0 ? `It has: ${names.slice(0, 10).join(", ")}.` : "It has none yet.";
    const message = `The namespace ${namespace} has no SandboxPool "${name}". ${hint}`;
    throw new SandboxError("POOL_NOT_FOUND", message);
  }

  listTemplates(): SandboxTemplate[] {
    return this.templates.list().sort(byKey);
  }

  template(name: string): SandboxTemplate {
    const template = this.templates.get({ name });
    if (template) return template;
    const message = `There is no SandboxTemplate "${name.slice(0, 253)}".`;
    throw new SandboxError("TEMPLATE_NOT_FOUND", message);
  }

  /** The pool's own fields over its SandboxTemplate's. Undefined if that does not exist. */
  templateOf({ spec }: SandboxPool): PoolTemplate | undefined {
    const shared = this.templates.get(spec.templateName ?? "")?.spec;
    const template = spec.template ?? shared?.template;
    return (
      template && {
        template,
        agent: spec.agent ?? shared?.agent,
        idleImage: spec.idleImage ?? shared?.idleImage,
      }
    );
  }
}
