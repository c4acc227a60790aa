/** Of this binary, in Kubernetes' words. Its image runs on no other node. */
export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;
