// Puts Piscina's own thread script into the binary. scripts/build.ts points Piscina at it.
import "../../node_modules/piscina/dist/worker.js";
