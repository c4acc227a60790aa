// `davit agent snapshot`: one job, in a process of its own. Its work blocks, and its memory is
// given back when it ends. The job is on standard input, but for a restore, whose bytes come there.

import { readFileSync, writeFileSync } from "node:fs";
import { indexFolders } from "./changes.ts";
import { restore } from "./restore.ts";
import { save } from "./save.ts";

export async function runSnapshotJob(job: string | undefined, layout = ""): Promise<void> {
  // Short of memory, the kernel should take this process and leave the sandbox's.
  try {
    writeFileSync("/proc/self/oom_score_adj", "1000");
  } catch {
    // Not every runtime has it.
  }
  if (job === "save") return save(JSON.parse(readFileSync(0, "utf8")), 1);
  const result =
    job === "restore" ? restore(JSON.parse(layout), 0) : indexFolders(JSON.parse(layout));
  await Bun.write(Bun.stdout, JSON.stringify(result));
}
