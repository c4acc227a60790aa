// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Compose's variables
// Our reading of compose files, against Docker Compose's own.
import { afterAll, expect, test } from "bun:test";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readInput } from "../../../src/cli/stack/input.ts";
import { entriesOf, pathFrom } from "../../../src/stack/compose/read/model.ts";
import { readProject } from "../../../src/stack/compose/read/project.ts";
import { variablesOf } from "../../../src/stack/compose/translate/environment.ts";
import { output, ROOT, run } from "../../support/command.ts";
import { folderWith } from "../../support/workloads.ts";

const COMPOSE = join(ROOT, ".tools/compose/bin/docker-compose");
if (!existsSync(COMPOSE))
  throw new Error(`${COMPOSE} is missing: run scripts/toolchain.sh compose`);
const root = mkdtempSync(join(tmpdir(), "compose-"));
afterAll(() => rmSync(root, { recursive: true }));

const SHELL = { HOME: process.env.HOME, SET: "shell", EMPTY: "" };
const config = (files: string[], profiles: string[] = []) => [
  "env",
  "-i",
  ...Object.entries(SHELL).map((pair) => pair.join("=")),
  COMPOSE,
  ...files.flatMap((file) => ["-f", file]),
  ...profiles.flatMap((name) => ["--profile", name]),
  ...["config", "--format", "json"],
];
const mapValues = (map, change) =>
  Object.fromEntries(Object.entries(map ?? {}).map(([key, value]) => [key, change(value)]));
const sorted = (items = []) => items.map((it) => JSON.stringify(it)).sort();
const seconds = (text) =>
  text &&
  [...text.matchAll(/([\d.]+)(ms|s|m|h)/g)].reduce(
    (sum, [, n, unit]) => sum + n * { ms: 0.001, s: 1, m: 60, h: 3600 }[unit],
    0,
  );
const number = (it) => (it === undefined ? undefined : Number(it));

/** What both readings have in one shape. */
function common(it) {
  const { limits, reservations } = it.deploy?.resources ?? {};
  return {
    texts: [it.image, it.user, it.working_dir, it.restart, it.container_name],
    commands: [it.entrypoint ?? null, it.command ?? null, it.healthcheck?.test],
    lists: [it.cap_add, it.tmpfs, it.expose].map((list) => sorted(list)),
    numbers: [
      it.mem_limit,
      it.cpus,
      it.deploy?.replicas,
      it.healthcheck?.retries,
      limits?.cpus,
      limits?.memory,
      reservations?.memory,
    ].map(number),
    dependsOn: mapValues(it.depends_on, ({ condition = "service_started", required = true }) => [
      condition,
      required,
    ]),
    ports: sorted(
      Object.values(it.ports ?? {}).map((p) => [p.host_ip, p.published, p.target, p.protocol]),
    ),
  };
}

async function theirs(files, profiles) {
  // It prints a file that can be read again, so each $ is doubled.
  const { name, services } = JSON.parse(
    (await output(config(files, profiles))).replaceAll("$$", "$"),
  );
  const grants = (list = [], folder) =>
    sorted(
      list.map(({ source, target = source, mode }) => [
        source,
        target.startsWith("/") ? target : folder + target,
        mode && Number.parseInt(mode, 8),
      ]),
    );
  const shape = (it) => ({
    ...common(it),
    environment: Object.fromEntries(
      Object.entries(it.environment ?? {}).filter(([, value]) => value !== null),
    ),
    volumes: sorted(
      it.volumes?.map((v) => [v.type, v.source, v.target, Boolean(v.read_only), v.volume?.nocopy]),
    ),
    grants: [grants(it.secrets, "/run/secrets/"), grants(it.configs, "/")],
    seconds: [it.healthcheck?.interval, it.healthcheck?.timeout, it.stop_grace_period].map(seconds),
  });
  return { name, services: mapValues(services, shape) };
}

async function ours(files, profiles?) {
  const project = await readProject((await readInput(files)).compose, {
    environment: SHELL,
    profiles,
  });
  const grants = (map) =>
    sorted(entriesOf(map).map(([target, { source, mode }]) => [source, target, mode]));
  const services = {};
  for (const [name, it] of entriesOf(project.model.services)) {
    const mounts = entriesOf(it.volumes).map(([target, v, place]) => [
      v.type,
      v.type === "bind" ? pathFrom(place, v.source) : v.source,
      target,
      Boolean(v.read_only),
      v.volume?.nocopy,
    ]);
    services[name] = {
      ...common(it),
      environment: mapValues(
        Object.fromEntries(await variablesOf(it, project)),
        ({ value }) => value,
      ),
      volumes: sorted(mounts),
      grants: [grants(it.secrets), grants(it.configs)],
      seconds: [it.healthcheck?.interval, it.healthcheck?.timeout, it.stop_grace_period],
    };
  }
  if (project.findings.refusals.size > 0) throw project.findings.error();
  return { name: project.name, services };
}

const DOTENV = String.raw`# a comment
BARE=a b  # a comment
HASH=a#b
DOUBLE="x\ny\t\$BARE $BARE \\ \q \" #"  # a comment
SINGLE='x\n$BARE\'z\\'
export SPACED = 1
COLON: yaml
SET
ABSENT
LINES="one
two"
NOTHING=
DOLLARS=$$BARE $ 5$
dotted.name=é
TWICE=1
TWICE=2$TWICE
EQUALS=a=b==
`;

const PROFILES = `services:
  always: {image: a}
  debug: {image: a, profiles: [debug, all]}
  tools: {image: a, profiles: [tools]}
`;

const BASE = `services:
  web:
    image: web:1
    command: [a, b]
    entrypoint: [first]
    environment: [A=1, B=1]
    env_file: one.env
    ports: ["80:80", "81"]
    expose: [1]
    cap_add: [NET_ADMIN]
    volumes: ["./a:/a:ro", "./b:/b"]
    secrets: [{source: s, target: t, mode: 0400}]
    healthcheck: {test: [CMD, old], interval: 1s}
    depends_on: {db: {condition: service_healthy}}
    deploy: {resources: {limits: {cpus: 1, memory: 1g}}}
  db: {image: db, user: "5"}
  cache: {image: cache}
secrets: {s: {file: one.env}, other: {file: one.env}}
`;

test.each(
  [
    [
      "variables",
      {
        ".env": "FILE=file\nSET=file\nTAG=${SET}-1\nN=2\nYES=true\n",
        "compose.yaml": `name: \${FILE}-x
services:
  a:
    image: "app:\${TAG}"
    deploy: {replicas: $N}
    volumes: [{type: bind, source: ./$FILE, target: /x, read_only: $YES}]
    environment:
${["$SET", "${SET}x", "$FILE.$FILE", "$UNSET", "$$SET", "$$$SET", "a$", "$ 1", "$1", "${COMPOSE_PROJECT_NAME}", "${UNSET:-${EMPTY:-${SET}}}!", "${UNSET:-a}${UNSET:-b}", "${UNSET:-{a}}", "${UNSET:-$$}", "${SET:?no}", "${EMPTY?no}", "${UNSET:-a:-b}", "${UNSET-}", ...["SET", "EMPTY", "UNSET"].flatMap((name) => [":-", "-", ":+", "+"].map((sign) => `\${${name}${sign}w}`))].map((text, i) => `      V${i}: '${text}'`).join("\n")}
`,
      },
    ],
    [
      "env files",
      {
        ".env": "PROJECT=p\n",
        "one.env": DOTENV,
        "windows.env": '\ufeffW=1\r\nQ="2"\r\nHASH=later\r\nFROM=$PROJECT $SPACED $OWN\r\n',
        "compose.yaml": `services:
  a:
    image: a
    env_file: [one.env, {path: absent.env, required: false}, ./windows.env]
    environment: {OWN: own, COLON: wins, SET: , PROJECT: , UNSET: , W: }
`,
      },
    ],
    [
      "scalars and anchors",
      {
        "compose.yaml": `x-env: &env {A: 1, B: true}
x-base: &base {image: a, restart: always, environment: *env}
services:
  a:
    <<: *base
    environment:
      <<: *env
      B: yes
      FLOAT: 1.10
      OCTAL: 022
      QUOTED: "022"
      ZERO: 0
      BLOCK: |
        022
        !reset
  b: {<<: *base, environment: [A=b=c, "E=", SET, UNSET], user: "1000", restart: "no"}
`,
      },
    ],
    [
      "commands",
      {
        "compose.yaml": String.raw`services:
  a:
    image: a
    entrypoint: ""
    command: sh -c "echo $$A 'b c' && d" a\ b '' "x\"y\n" '\n' a#b --x="1 2"'3' é
  b:
    image: a
    entrypoint: /bin/run  --now
    command: >
      one
        two
    healthcheck: {test: curl -f x || exit 1, interval: 1m30s, timeout: 500ms, retries: 5}
    stop_grace_period: 1h1s
`,
      },
    ],
    [
      "ports, mounts and sizes",
      {
        s: "s",
        "compose.yaml": `services:
  a:
    image: a
    ports: [80, "81-82", 22:22, "127.0.0.1:83:83/udp", "127.0.0.1::84", "90-91:190-191", "9000-9010:92", "[::1]:6001:6001", {target: 1, published: 2, host_ip: 0.0.0.0}]
    volumes: ["./a:/a:ro", "../b:/b/:z,ro", ".:/c", "~/d:/d", "/e:/e:rw", "data:/f:nocopy", /g, {type: volume, source: data, target: /h, read_only: true}, {type: tmpfs, target: /i}]
    tmpfs: /run
    secrets: [s, {source: s, target: t, mode: 0440}, {source: s, target: /u, mode: 0o400}, {source: s, target: v, mode: "0444"}]
    configs: [c, {source: c, target: /etc/c}]
    depends_on: [b]
    mem_limit: 1.5g
    cpus: "0.5"
  b:
    image: a
    deploy: {replicas: 3, resources: {limits: {cpus: "0.25", memory: 512M}, reservations: {memory: 1024kb}}}
volumes: {data: }
secrets: {s: {file: s}}
configs: {c: {content: c}}
`,
      },
    ],
    [
      "several files",
      {
        "one.env": "E=1\nF=1",
        "two.env": "E=2",
        "compose.yaml": BASE,
        "more/compose.2.yaml": `services:
  web:
    image: web:2
    command: c
    environment: {B: 2, C: 2}
    env_file: [two.env]
    ports: ["80:80", "8080:80"]
    expose: [1, 2]
    cap_add: [CHOWN, NET_ADMIN]
    volumes: ["./other:/a"]
    secrets: [{source: other, target: t}]
    healthcheck: {test: [CMD, new], retries: 2}
    depends_on: [cache]
    deploy: {resources: {limits: {cpus: 2}}}
  extra: {image: e}
`,
      },
    ],
    [
      "!reset and !override",
      {
        "one.env": "E=1",
        "compose.yaml": BASE,
        "compose.2.yaml": `services:
  web:
    ports: !override ["90:90"]
    volumes: !reset []
    entrypoint: !reset null
    depends_on:
      db: !reset
    healthcheck: !override
      test: other
  cache: !reset
`,
      },
    ],
    [
      "extends",
      {
        "lib/base.env": "L=1",
        "lib/base.yaml":
          "services:\n  base: {image: base, env_file: base.env, volumes: ['./x:/x'], environment: {A: 1}, ports: ['1']}\n",
        "compose.yaml": `services:
  a: {extends: {file: lib/base.yaml, service: base}, environment: {B: 2}, volumes: ["./y:/y"]}
  b: {extends: a, image: b, ports: ["2"]}
`,
      },
    ],
    ["no profile", { "compose.yaml": PROFILES }],
    ["a profile", { "compose.yaml": PROFILES }, ["debug"]],
    ["all profiles", { "compose.yaml": PROFILES }, ["*"]],
    [
      "settings in .env",
      {
        "compose.yaml": PROFILES,
        ".env": "COMPOSE_PROFILES=tools,all\nCOMPOSE_PROJECT_NAME=other",
      },
    ],
  ].map(([name, files, profiles]) => ({ name, files, profiles })),
)("reads $name as Compose does", async ({ files, profiles }) => {
  const folder = folderWith(root, files);
  const paths = Object.keys(files)
    .filter((it) => /compose.*\.yaml/.test(it))
    .map((it) => join(folder, it));
  expect(await ours(paths, profiles)).toEqual(await theirs(paths, profiles));
});

test("reads the example as Compose does", async () => {
  const files = [join(ROOT, "examples/compose/compose.yaml")];
  expect(await ours(files)).toEqual(await theirs(files, []));
});

test.each([
  "user: ${UNSET:?set it}",
  "user: ${EMPTY:?}",
  "user: ${SET",
  "user: ${}",
  "user: ${SET:x}",
  'ports: ["1-2:3-5"]',
  'ports: ["70000"]',
  "mem_limit: lots",
  "stop_grace_period: 5",
  "command: a 'b",
  "extends: a",
  "env_file: absent.env",
  "env_file: open.env",
])("refuses %s, as Compose does", async (line) => {
  const folder = folderWith(root, {
    "open.env": 'A="b',
    "compose.yaml": `services:\n  a:\n    image: a\n    ${line}\n`,
  });
  const files = [join(folder, "compose.yaml")];
  expect((await run(config(files))).code).not.toBe(0);
  await expect(ours(files)).rejects.toThrow(/compose\.yaml:4: services\.a\.|open\.env:1: /);
});
