// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Compose's variables
import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { forwardsOf } from "../../../src/cli/stack/forward.ts";
import { convertCompose, readInput } from "../../../src/cli/stack/input.ts";
import { davit } from "../../support/command.ts";
import { folderWith } from "../../support/workloads.ts";

const root = mkdtempSync(join(tmpdir(), "compose-"));
afterAll(() => rmSync(root, { recursive: true }));

async function convertIn(folder: string) {
  const { spec, hidden, notes } = await convertCompose(
    (await readInput([join(folder, "compose.yaml")])).compose,
    {},
  );
  const read = (value) => hidden.values.get(value.reference.key);
  return { ...spec.workloads, spec, read, notes: notes.join("\n") };
}
const converted = (text: string, files = {}) =>
  convertIn(folderWith(root, { "compose.yaml": text, ...files }));
/** Line 4 is `line`. */
const serviceWith = (line: string, more = "") =>
  `services:\n  a:\n    image: a\n    ${line}\n${more}`;

test.each([
  ["volumes: [/var/run/docker.sock:/var/run/docker.sock]", "volumes[0]: there is no Docker socket"],
  ["volumes: [/proc:/host/proc:ro]", "volumes[0]: a Pod cannot see this machine's own files"],
  ["volumes: [./nginx.conf:/etc/nginx.conf]", "volumes[0]: ./nginx.conf: no such file"],
  ["volumes: [./big:/big]", "volumes[0]: ./big: is over the limit"],
  ["volumes: [data:/data]", 'volumes[0]: there is no volume "data"'],
  [
    "volumes: [{type: volume, target: /d, volume: {subpath: x}}]",
    "volumes[0].volume.subpath: is not supported",
  ],
  ["network_mode: host", "network_mode: is not supported: every service"],
  ["extra_hosts: [host.docker.internal:host-gateway]", "extra_hosts: is not supported"],
  ["privileged: true", "privileged: would give it"],
  ["user: node", "user: Kubernetes takes only numbers"],
  ["command: migrate && serve", "command: has an open quote, or one of"],
  ["enviroment: {}", 'enviroment: unknown key; the nearest valid key is "environment"'],
  ["healthcheck: {test: x, intervall: 1s}", "healthcheck.intervall: unknown key"],
  ["healthcheck: {interval: 1s}", "healthcheck: needs a test"],
  [
    "deploy: {resources: {reservations: {devices: [{count: 1}]}}}",
    "deploy.resources.reservations.devices: is not supported",
  ],
  ["depends_on: [bb]", 'depends_on.bb: there is no service "bb"; the nearest is "b"'],
  ["depends_on: [off]", "depends_on.off: off is in a profile that is off"],
  ["depends_on: {b: {condition: service_healthy}}", "depends_on.b: b has no healthcheck"],
  ["depends_on: [a]", "depends_on: "],
  ["secrets: [s]", 'secrets[0]: there is no "s"'],
  ["working_dir: app", "working_dir: "],
  ["ports: [1/sctp]", "ports[0]: only TCP and UDP"],
  ["ports: 80", "ports: must be a list"],
])("refuses %s, with its line", async (line, message) => {
  const text = serviceWith(
    line,
    "  b: {image: b}\n  off: {build: ., profiles: [x], privileged: true}\n",
  );
  const error = await converted(text, { big: "x".repeat(1_000_001) }).catch((it) => it);
  expect(error.lines).toEqual([expect.stringContaining(`compose.yaml:4: services.a.${message}`)]);
});

test.each([
  ["build: .", "build: nothing is built"],
  ["logging: {driver: syslog}", "logging: is left out"],
  ["user: ${DAVIT_TEST_UNSET}", "user: the variable DAVIT_TEST_UNSET is not set"],
  ["volumes: [./data:/data]", "volumes[0]: is empty here, so it becomes the volume folder-data"],
  ["volumes: [./compose.yaml:/c]", "volumes[0]: is copied"],
  ["volumes: [../outside:/c:ro]", "volumes[0]: ../outside is outside the project's folder"],
  ["restart: on-failure", "restart: it is restarted whenever it ends"],
  ['restart: "no"', "restart: it runs once"],
  ["container_name: my_app", "container_name: my_app cannot be looked up"],
])("remarks on %s, with its line", async (line, message) => {
  expect((await converted(serviceWith(line), { "../outside": "" })).notes).toContain(
    `compose.yaml:4: services.a.${message}`,
  );
});

test("a job goes without the ports that it inherits, and says so", async () => {
  const { a, notes } = await converted(serviceWith("ports: [80]\n    x-davit: {job: true}"));
  expect([a.ports, notes]).toEqual([
    undefined,
    expect.stringContaining(":4: services.a.ports: is left out"),
  ]);
});

test("a name that DNS cannot have is refused where it is used as a host", async () => {
  const using = (variable) =>
    converted(serviceWith(`environment: [${variable}]`, "  my_db: {image: db}\n"));
  await expect(using("URL=postgres://u:p@my_db:5432/x")).rejects.toThrow(/:5: .*call it my-db/);
  expect((await using("POSTGRES_DB=my_db")).my_db.hostnames).toEqual(["my-db"]);
});

test("each condition becomes its kind of wait, and each name a host name", async () => {
  const { app, once, db } = await converted(`services:
  db: {image: a, healthcheck: {test: [CMD, ok]}, container_name: pg, networks: {default: {aliases: [sql]}}}
  cache: {image: a}
  once: {image: a, restart: "on-failure:2"}
  app:
    image: a
    links: ["db:database"]
    depends_on:
      db: {condition: service_healthy}
      cache: {condition: service_started}
      once: {condition: service_completed_successfully}
      absent: {condition: service_started, required: false}
`);
  expect([app.dependsOn, app.startsAfter]).toEqual([{ db: true, once: true }, { cache: true }]);
  expect([once.job, app.job]).toEqual([{ retries: 2 }, undefined]);
  expect(db.hostnames).toEqual(["db", "pg", "sql", "database"]);
  expect(db.health).toMatchObject({ command: ["ok"], intervalSeconds: 30, restart: false });
});

test("the process gets its user, limits and command, and reserves no more than it asked", async () => {
  const { a } = await converted(`services:
  a: {image: a, entrypoint: "", command: run it, user: "root:5", cpus: 0.5, mem_limit: 1g, mem_reservation: 64m, scale: 2, cap_drop: [cap_chown], read_only: true, stop_grace_period: 1m}
`);
  expect(a).toMatchObject({
    command: ["run", "it"],
    user: { uid: 0, gid: 5 },
    replicas: 2,
    resources: { cpuMillis: 1, cpuLimitMillis: 500, memoryMiB: 64, memoryLimitMiB: 1024 },
    securityContext: { capabilities: { drop: ["CHOWN"] }, readOnlyRootFilesystem: true },
    terminationGracePeriodSeconds: 60,
  });
});

test("a folder is copied byte for byte with its modes, under the mounts inside it", async () => {
  const icon = Uint8Array.of(0, 255);
  const { a, read, spec } = await converted(
    serviceWith(
      "volumes: [/app/deps, ./app:/app:ro, data:/data]",
      "volumes: {data: {x-davit: {sizeGiB: 5}}}",
    ),
    { "app/run": "#!/bin/sh", "app/img/icon": icon, "app/deps/old": "" },
  );
  expect(Object.keys(a.files)).toEqual(["/app/img/icon", "/app/run"]);
  expect([read(a.files["/app/img/icon"]), a.fileModes]).toEqual([
    Buffer.from(icon),
    { "/app/run": "0755" },
  ]);
  expect(a.mounts).toEqual({
    "/app": {},
    "/app/img": {},
    "/app/deps": { volume: "a-app-deps", seed: "image" },
    "/data": { volume: "data", seed: "image" },
  });
  expect(spec.volumes).toEqual({
    data: { sizeGiB: 5, retention: "retain" },
    "a-app-deps": { sizeGiB: 1, retention: "delete-on-destroy" },
  });
});

test("a link that leads out of a folder is not followed", async () => {
  const folder = folderWith(root, {
    "compose.yaml": serviceWith("volumes: [./app:/app]"),
    "app/a": "",
    private: "x",
  });
  symlinkSync("../private", join(folder, "app/link"));
  await expect(convertIn(folder)).rejects.toThrow("a link that leads out");
});

test("ports stay inside the cluster unless a service says otherwise", async () => {
  const { spec, a } = await converted(serviceWith('ports: ["8080:80", "443", "53/udp"]'));
  const forwards = (...asked) =>
    forwardsOf({ metadata: {}, spec }, asked).map(({ local, port }) => `${local}:${port}`);
  expect([a.exposure, forwards(), forwards("a:80", "a:9", "1:a:2")]).toEqual([
    undefined,
    ["8080:80", "443:443"],
    ["8080:80", "9:9", "1:2"],
  ]);
  expect(() => forwards("b")).toThrow('no workload "b"; it has: a');
  const open = (port) =>
    converted(serviceWith(`ports: ["${port}"]\n    x-davit: {exposure: public}`));
  expect((await open("8080:80")).a).toMatchObject({
    exposure: "public",
    ports: { http: { port: 80, publishedPort: 8080 } },
  });
  await expect(open("127.0.0.1:80:80")).rejects.toThrow("is for this machine alone");
});

test("private values reach neither the Stack nor a plan, and what convert prints is valid", async () => {
  const cwd = folderWith(root, {
    ".env": "DB_PASSWORD=hunter1",
    "app.env": "ANY=hunter2",
    key: "hunter3",
    "compose.yaml": `services:
  a:
    image: a
    command: serve --password \${DB_PASSWORD}
    healthcheck: {test: [CMD, ping, "-p\${DB_PASSWORD}"]}
    env_file: app.env
    environment: {URL: "x/\${DB_PASSWORD}", API_TOKEN: hunter4, DSN: "db://u:hunter5@db", PLAIN: visible}
    volumes: ["./key:/key:ro"]
    secrets: [key]
    configs: [conf]
secrets: {key: {file: key}}
configs: {conf: {content: "\${DB_PASSWORD}"}}
`,
    "compose.override.yaml": "services: {b: {image: b}}",
  });
  const stack = (...args) => davit(["stack", ...args], { cwd });
  const [plain, plan, whole] = await Promise.all([
    stack("convert"),
    stack("plan", "--offline", "-o", "json"),
    stack("convert", "--with-secret"),
  ]);
  expect([plain.code, plan.code]).toEqual([0, 0]);
  expect(JSON.stringify([plain, plan])).not.toMatch(/hunter|aHVudGVy/);
  expect(plain.stdout).toContain("visible");
  const [secret, { metadata, spec }] = parseAllDocuments(whole.stdout).map((it) => it.toJS());
  expect([metadata, Object.keys(spec.workloads)]).toEqual([{ name: "shop" }, ["a", "b"]]);
  expect(atob(secret.data[spec.workloads.a.environment.ANY.reference.key])).toBe("hunter2");
  expect(await davit(["check", "-"], { stdin: whole.stdout })).toMatchObject({ code: 0 });
});

test("check lists every refusal in line order, in the file that it comes from", async () => {
  const cwd = folderWith(root, {
    "compose.yaml": `services:\n  a:\n    build: .\n${"\n".repeat(7)}    pid: host\n`,
    "more.yaml": "services:\n  a:\n    user: me\n",
  });
  const { code, stderr } = await davit(
    ["stack", "check", "-f", "compose.yaml", "-f", "more.yaml"],
    { cwd },
  );
  expect([code, stderr.match(/^\S+ \S+/gm)]).toEqual([
    1,
    [
      "compose.yaml:3: services.a.build:",
      "compose.yaml:11: services.a.pid:",
      "more.yaml:3: services.a.user:",
    ],
  ]);
  expect((await davit(["check", "compose.yaml"], { cwd })).stderr).toContain(
    "davit builds no images",
  );
});

test("the folder of the compose file is where paths start, and --env-file replaces .env", async () => {
  const folder = folderWith(root, {
    "compose.yaml": serviceWith(
      "working_dir: /${WHERE}\n    profiles: [on]\n    configs: [c]",
      "configs: {c: {file: c}}",
    ),
    ".env": "WHERE=standard",
    "other.env": "WHERE=other",
    c: "text",
  });
  const flags = ["--profile", "on", "--env-file", join(folder, "other.env")];
  const { stdout } = await davit(["stack", "convert", join(folder, "compose.yaml"), ...flags]);
  expect(stdout).toMatch(/workingDirectory: \/other[\s\S]*\/c:\s+kind: literal\s+value: text/);
});

test("an external secret is read from the user's own Secret", async () => {
  const { a } = await converted(
    serviceWith("secrets: [db_password]", "secrets: {db_password: {external: true}}"),
  );
  expect(a.files["/run/secrets/db_password"].reference).toMatchObject({
    ref: "db-password",
    key: "db_password",
  });
});
