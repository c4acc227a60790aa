// Compiles src/ into the one file dist/davit.
import { $, Glob } from "bun";

await $`scripts/build-native.sh`;

// The bundler does not follow `new Worker`, so each worker is an entry point of its own.
const workers = [...new Glob("src/**/*.worker.ts").scanSync()].sort();

await Bun.build({
  entrypoints: ["src/main.ts", ...workers],
  root: "src",
  format: "esm",
  splitting: true,
  minify: true,
  bytecode: true,
  define: { "process.env.NODE_ENV": '"production"' },
  compile: {
    outfile: "dist/davit",
    // In a sandbox the working directory is the user's: nothing in it may change the program.
    autoloadDotenv: false,
    autoloadBunfig: false,
  },
});
