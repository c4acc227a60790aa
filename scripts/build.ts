// Compiles src/ into the one file dist/davit.
import { $, type BunPlugin, Glob } from "bun";

await $`scripts/build-native.sh`;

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

await Bun.build({
  entrypoints: ["src/main.ts", ...workers],
  root: "src",
  format: "esm",
  splitting: true,
  minify: true,
  bytecode: true,
  plugins: [embedPiscina],
  define: { "process.env.NODE_ENV": '"production"' },
  compile: {
    outfile: "dist/davit",
    // In a sandbox the working directory is the user's: nothing in it may change the program.
    autoloadDotenv: false,
    autoloadBunfig: false,
  },
});
