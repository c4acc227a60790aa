// E2B's routes for templates and their builds.

import type { Context } from "hono";
import { z } from "zod";
import { type App, type AppEnv, jsonBody, wholeNumber } from "../../../http/app.ts";
import { SandboxError } from "../../model/errors.ts";
import { namespaceFor } from "../../service/catalog.ts";
import { nearestSize } from "../../service/sizes.ts";
import { sizeOfContainer } from "../../store/pods.ts";
import type { SandboxBuild } from "../../template/kind.ts";
import { shownTags, usableBuild } from "../../template/tags.ts";
import { templateIdOf } from "../../template/templates.ts";
import { pageOf } from "../paging.ts";
import type { ApiServices } from "../shared.ts";
import { hidden, parseTemplateRef } from "./conventions.ts";
import { listQuery, sizeOf } from "./schemas.ts";
import { declareBody, startBody, tags, templateRef } from "./template-schemas.ts";
import { buildOf, namesOf, progressOf, summaryOf, templateOf } from "./template-views.ts";

export const UPLOAD_PATH = "/template-files";

export function addE2bTemplateRoutes(app: App, services: ApiServices): void {
  addBuildRoutes(app, services);
  addTagRoutes(app, services);
  addListRoutes(app, services);
}

function refOf(c: Context<AppEnv>) {
  return parseTemplateRef(c.req.param("name") ?? "");
}

function addBuildRoutes(app: App, { templates, builder }: ApiServices): void {
  const { files } = templates;
  const buildIn = (c: Context<AppEnv>) =>
    templates.build(c.var.caller, refOf(c), c.req.param("build") ?? "");

  app.openapi(
    { ...hidden, method: "post", path: "/v3/templates", request: { body: jsonBody(declareBody) } },
    async (c) => {
      const { name, tags, ...size } = c.req.valid("json");
      const build = await templates.declare(c.var.caller, name, tags ?? [], sizeOf(size));
      const { metadata, spec } = build;
      return c.json(
        { ...namesOf(build), buildID: metadata.name, tags: spec.tags.map((tag) => tag.name) },
        202,
      );
    },
  );

  app.get("/templates/:name/files/:hash", async (c) => {
    const [
      {
        metadata: { namespace },
      },
    ] = await templates.get(c.var.caller, refOf(c));
    const hash = c.req.param("hash");
    // Where this client reached us, which behind a balancer that ends TLS is not how we were reached.
    const url = new URL(UPLOAD_PATH, c.req.url);
    if (c.req.header("x-forwarded-proto") === "https") url.protocol = "https";
    url.search = new URLSearchParams({ ...files.ticketFor(namespace, hash) }).toString();
    return c.json({ present: await files.isFresh(namespace, hash), url }, 201);
  });

  app.put(UPLOAD_PATH, async (c) => {
    const { namespace = "", hash = "", until = "", signature = "" } = c.req.query();
    const size = Number(c.req.header("content-length") ?? 0);
    await files.receive(
      { namespace, hash, until, signature },
      size,
      c.req.raw.body ?? new Blob([]).stream(),
    );
    return c.body(null, 200);
  });

  app.openapi(
    {
      ...hidden,
      method: "post",
      path: "/v2/templates/{name}/builds/{build}",
      request: { body: jsonBody(startBody) },
    },
    async (c) => {
      await builder.start(c.var.caller, await buildIn(c), c.req.valid("json"));
      return c.body(null, 202);
    },
  );

  const query = z.object({
    logsOffset: wholeNumber(0, 1e9).default(0),
    limit: wholeNumber(1, 10_000).default(1000),
  });
  app.openapi(
    {
      ...hidden,
      method: "get",
      path: "/templates/{name}/builds/{build}/status",
      request: { query },
    },
    async (c) => {
      const { logsOffset, limit } = c.req.valid("query");
      // The record first: once it says that the build is over, the log is whole.
      const build = await buildIn(c);
      return c.json(progressOf(build, await files.readLog(build), logsOffset, limit));
    },
  );

  app.get("/templates/:name/builds/:build/logs", async (c) =>
    c.json({ logs: (await files.readLog(await buildIn(c))).entries }),
  );
}

function addTagRoutes(app: App, { templates }: ApiServices): void {
  const assign = jsonBody(z.object({ target: templateRef, tags }));
  app.openapi(
    { ...hidden, method: "post", path: "/templates/tags", request: { body: assign } },
    async (c) => {
      const { target, tags } = c.req.valid("json");
      const { metadata } = await templates.assignTags(c.var.caller, target, tags);
      return c.json({ buildID: metadata.name, tags }, 201);
    },
  );

  const remove = jsonBody(z.object({ name: templateRef, tags }));
  app.openapi(
    { ...hidden, method: "delete", path: "/templates/tags", request: { body: remove } },
    async (c) => {
      const { name, tags } = c.req.valid("json");
      await templates.removeTags(c.var.caller, name, tags);
      return c.body(null, 204);
    },
  );

  app.get("/templates/:name/tags", async (c, next) => {
    if (c.req.param("name") === "aliases") return next();
    const all = shownTags(await templates.get(c.var.caller, refOf(c)));
    return c.json(
      all.map(({ name, at, build }) => ({
        tag: name,
        buildID: build.metadata.name,
        createdAt: at,
      })),
    );
  });
}

function addListRoutes(app: App, { templates, snapshots, catalog }: ApiServices): void {
  const sized = (build: SandboxBuild) => {
    const pool = catalog.pools.get({
      namespace: build.metadata.namespace,
      name: build.spec.pool ?? "",
    });
    const template = pool && catalog.templateOf(pool);
    const own = sizeOfContainer(template?.template.spec.containers[0]);
    const { cpus, memory } = (pool && nearestSize(build.spec.size, pool, template)) ?? {};
    return { ...own, cpus: cpus ?? own.cpus, memory: memory ?? own.memory };
  };

  // Yes only if `create` would now succeed, because callers build on a no.
  app.get("/templates/aliases/:name{.+}", async (c) => {
    const { caller } = c.var;
    const ref = refOf(c);
    const namespace = namespaceFor(caller, ref.namespace) ?? "default";
    const build = usableBuild(await templates.buildsOf(caller, ref), ref.tag);
    if (build) return c.json({ templateID: templateIdOf(build), public: false });
    if (
      !ref.tag &&
      (catalog.pools.get({ namespace, name: ref.name }) ||
        snapshots.isKnown(caller, { snapshot: ref.name, namespace }))
    )
      return c.json({ templateID: ref.name, public: false });
    throw new SandboxError(
      "TEMPLATE_NOT_FOUND",
      `The template "${ref.name.slice(0, 128)}" was not found.`,
    );
  });

  app.get("/templates", async (c) =>
    c.json((await templates.list(c.var.caller)).map((builds) => summaryOf(builds, sized))),
  );

  const query = listQuery.pick({ limit: true, nextToken: true });
  app.openapi(
    { ...hidden, method: "get", path: "/v2/templates", request: { query } },
    async (c) => {
      const all = (await templates.list(c.var.caller)).map((builds) => summaryOf(builds, sized));
      const ordered = all.map((view) => ({
        view,
        id: view.templateID,
        createdAt: Date.parse(view.createdAt),
      }));
      ordered.sort((a, b) => b.createdAt - a.createdAt || b.id.localeCompare(a.id));
      const { items, next } = pageOf(ordered, { limit: 100, ...c.req.valid("query") });
      c.header("x-next-token", next);
      return c.json(items.map(({ view }) => view));
    },
  );

  app.get("/v2/templates/:name", async (c) =>
    c.json(templateOf(await templates.get(c.var.caller, refOf(c)), sized)),
  );

  app.get("/templates/:name/builds", async (c) => {
    const builds = await templates.get(c.var.caller, refOf(c));
    return c.json(builds.map((build) => buildOf(build, builds, sized)));
  });

  app.get("/templates/:name", async (c) => {
    const builds = await templates.get(c.var.caller, refOf(c));
    return c.json({
      ...summaryOf(builds, sized),
      builds: builds.map((build) => buildOf(build, builds, sized)),
    });
  });

  app.delete("/templates/:name{.+}", async (c) => {
    const { caller } = c.var;
    const ref = refOf(c);
    const asSnapshot = { snapshot: ref.name, namespace: ref.namespace };
    // A snapshot's id always has its tag, and a tag here would otherwise take every build with it.
    const builds = ref.tag ? [] : await templates.buildsOf(caller, ref);
    if (builds.length > 0) await templates.delete(builds);
    else if ((ref.tag ?? "default") === "default") await snapshots.delete(caller, asSnapshot);
    else
      throw new SandboxError(
        "INVALID_REQUEST",
        "Name the template without a tag to delete it, or remove the tag.",
      );
    return c.body(null, 204);
  });
}
