// Compiles src/ into the one file dist/davit, or with a platform, build/PLATFORM/davit.
import { basename, resolve } from "node:path";
import { $, type BunPlugin, Glob } from "bun";

const PLATFORMS = {
  "linux-arm64": { target: "bun-linux-arm64", bun: "linux-aarch64" },
  "darwin-arm64": { target: "bun-darwin-arm64", bun: "darwin-aarch64" },
  "darwin-amd64": { target: "bun-darwin-x64", bun: "darwin-x64" },
} as const;

const platform = process.argv[2] as keyof typeof PLATFORMS | undefined;
if (platform && !PLATFORMS[platform]) throw new Error(`cannot build for ${platform}`);
const addon = platform === "linux-arm64" ? `build/${platform}/davit.node` : undefined;

if (!platform) await $`scripts/build-native.sh`;
if (addon)
  await $`ADDON=${addon} CXX=aarch64-linux-gnu-g++ NGHTTP2_PREFIX=.tools/nghttp2-arm64 scripts/build-native.sh`;

const WITHOUT_ADDON = `import { UserError } from "./errors.ts";
export const native = new Proxy({}, {
  get() { throw new UserError("this command needs davit's Linux build"); },
});`;

const otherAddon: BunPlugin = {
  name: "other-addon",
  setup(build) {
    const contents = addon
      ? `export const native = require(${JSON.stringify(resolve(addon))});`
      : WITHOUT_ADDON;
    build.onLoad({ filter: /src\/lib\/native\.ts$/ }, () => ({ contents, loader: "js" }));
  },
};

// The bundler does not follow `new Worker`, so each worker is an entry point of its own.
const workers = [...new Glob("src/**/*.worker.ts").scanSync()].sort();

// Piscina would open its thread's script by this machine's path, and so run nowhere else.
const embedPiscina: BunPlugin = {
  name: "embed-piscina",
  setup(build) {
    build.onLoad({ filter: /piscina\/dist\/(index|worker)\.js$/ }, async ({ path }) => {
      const [from, to] = path.endsWith("index.js")
        ? [
            "(0, node_path_1.resolve)(__dirname, 'worker.js')",
            '"/$bunfs/root/valkey/piscina.worker.js"',
          ]
        : ["require('@napi-rs/nice')", "({})"];
      const source = await Bun.file(path).text();
      if (!source.includes(from)) throw new Error(`${path} no longer contains ${from}`);
      return { contents: source.replace(from, () => to), loader: "js" };
    });
  },
};

// Unused, and they would load node:http and node:zlib, which cost each process about 6 MB.
const trimPromClient: BunPlugin = {
  name: "trim-prom-client",
  setup(build) {
    const filter = /prom-client\/lib\/(pushgateway|cluster)\.js$/;
    build.onLoad({ filter }, () => ({ contents: "module.exports = {};", loader: "js" }));
  },
};

const page = await Bun.build({
  entrypoints: ["src/console/web/app.tsx", "src/console/web/app.css"],
  target: "browser",
  minify: true,
  jsx: { runtime: "automatic", importSource: "preact", development: false },
});
const consoleFiles: Record<string, string> = {};
for (const file of page.outputs)
  consoleFiles[basename(file.path)] = Bun.gzipSync(await file.arrayBuffer(), {
    level: 9,
  }).toBase64();

await Bun.build({
  entrypoints: ["src/main.ts", ...workers],
  root: "src",
  format: "esm",
  splitting: true,
  minify: true,
  bytecode: true,
  plugins: [embedPiscina, trimPromClient, ...(platform ? [otherAddon] : [])],
  define: {
    "process.env.NODE_ENV": '"production"',
    CONSOLE_FILES: JSON.stringify(JSON.stringify(consoleFiles)),
  },
  compile: {
    outfile: platform ? `build/${platform}/davit` : "dist/davit",
    ...(platform && {
      target: PLATFORMS[platform].target,
      executablePath: resolve(`.tools/other-buns/${PLATFORMS[platform].bun}/bun`),
    }),
    // The agent must take any request that a router has passed.
    execArgv: ["--max-http-header-size=131072"],
    // In a sandbox the working directory is the user's: nothing in it may change the program.
    autoloadDotenv: false,
    autoloadBunfig: false,
  },
});
