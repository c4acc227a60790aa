// Short ways to write workloads.
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export const BUSYBOX = { kind: "image", image: "localhost/busybox:1" };

export const literal = (value: string) => ({ kind: "literal", value });
export const template = (...segments: object[]) => ({ kind: "template", segments });
export const outputOf = (resourceId: string, output: string) => ({
  kind: "output",
  resourceId,
  output,
});
export const credential = (name: string, key: string) => ({
  kind: "credential",
  reference: { source: "control-plane", name },
  key,
});
export const secret = (ref: string, key: string) => ({
  kind: "secret",
  reference: { source: "secret-store", projectId: "shop", environment: "local", ref, key },
});

export const volume = (id: string, mountPath: string, retention: string, more = {}) => ({
  [id]: { id, mountPath, sizeGiB: 1, retention, ...more },
});

/** Fills in each workload's id and image. */
export function registryOf(workloads: Record<string, object>) {
  return Object.fromEntries(
    Object.entries(workloads).map(([id, fields]) => [id, { id, artifact: BUSYBOX, ...fields }]),
  );
}

/** Serves `page` at / on port 8080. */
export const httpd = (page: object = literal("hello")) => ({
  command: ["sh", "-c", "trap exit TERM; httpd -f -p 8080 -h /www & wait"],
  ports: { http: { port: 8080 } },
  files: { "/www/index.html": page },
});

/** The nine services of a self-hosted Supabase. */
export function supabase() {
  const password = { ...credential("SUPABASE_BOOTSTRAP", "postgresPassword"), encode: "url" };
  const url = template(
    literal("postgres://admin:"),
    password,
    literal("@supabase-db:5432/postgres"),
  );
  const command = { kind: "command", command: ["healthcheck"], intervalSeconds: 5 };
  const service = (image: string, port: number, health: object, needs: string[], more = {}) => ({
    artifact: { kind: "image", image: `registry.invalid/${image}` },
    ports: { main: { port } },
    health,
    dependsOn: Object.fromEntries(needs.map((id) => [`supabase-${id}`, true])),
    ...more,
  });
  const http = (port: number, path: string) => ({ kind: "http", port, path });
  const scripts = ["roles", "jwt", "realtime", "webhooks"].map((name) => [
    `/docker-entrypoint-initdb.d/${name}.sql`,
    literal(`DO $$ BEGIN RAISE NOTICE '${name}'; END $$;`),
  ]);
  return registryOf({
    "supabase-db": service(`postgres:17@sha256:${"a".repeat(64)}`, 5432, command, [], {
      environment: { POSTGRES_PASSWORD: credential("SUPABASE_BOOTSTRAP", "postgresPassword") },
      files: Object.fromEntries(scripts),
      persistence: {
        ...volume("data", "/var/lib/postgresql/data", "retain", { sizeGiB: 20 }),
        ...volume("config", "/etc/postgresql-custom", "retain", { seed: "image" }),
      },
    }),
    "supabase-auth": service("gotrue:2", 9999, http(9999, "/health"), ["db"], {
      environment: { GOTRUE_DB_DATABASE_URL: url },
    }),
    "supabase-rest": service("postgrest:12", 3000, command, ["db"], {
      environment: { PGRST_DB_URI: url },
    }),
    "supabase-realtime": service("realtime:2", 4000, { kind: "tcp", port: 4000 }, ["db"]),
    "supabase-imgproxy": service("imgproxy:3", 5001, command, []),
    "supabase-storage": service(
      "storage-api:1",
      5000,
      http(5000, "/status"),
      ["db", "rest", "imgproxy"],
      {
        persistence: volume("data", "/var/lib/storage", "delete-on-destroy"),
      },
    ),
    "supabase-meta": service("postgres-meta:0", 8080, command, ["db"]),
    "supabase-studio": service("studio:1", 3000, command, ["db", "meta"]),
    "supabase-gateway": service(
      "envoy:1",
      8000,
      { kind: "tcp", port: 8000 },
      ["auth", "rest", "realtime", "storage"],
      {
        exposure: "public",
        ports: { http: { port: 8000, publishedPort: 54321 } },
        files: { "/etc/envoy/envoy.yaml": literal("static_resources: {}") },
        resources: { cpuMillis: 1000, memoryMiB: 1024 },
      },
    ),
  });
}

/** A new folder under `root` with these files. One that starts with `#!` can be run. */
export function folderWith(root: string, files: Record<string, string | Uint8Array>): string {
  const folder = join(mkdtempSync(join(root, "project-")), "shop");
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    const mode = String(content).startsWith("#!") ? 0o755 : 0o644;
    writeFileSync(join(folder, path), content, { mode });
  }
  return folder;
}
