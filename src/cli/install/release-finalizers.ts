import type { Command } from "commander";
import { keyOf } from "../../kube/resource.ts";
import { hasStatus } from "../../kube/transport.ts";
import { UserError } from "../../lib/errors.ts";
import { parts } from "../../parts.ts";
import { hasFinalizer, removeFinalizer } from "../../runtime/controller/finalizers.ts";
import { leaseHolder } from "../../runtime/process/lease.ts";
import {
  type ClusterFlags,
  openCluster,
  withDavitNamespace,
  withLoginOptions,
} from "../cluster-options.ts";
import { print } from "../output.ts";

export function define(command: Command): void {
  withDavitNamespace(withLoginOptions(command))
    .option("--dry-run", "only list the objects")
    .addHelpText(
      "after",
      "\nAfter an uninstall, this lets davit's objects be deleted with no davit to clean up after them.\nA davit that starts again puts its finalizers back.",
    )
    .action(release);
}

async function release(
  options: ClusterFlags & { davitNamespace: string; dryRun?: boolean },
): Promise<void> {
  const { kube } = openCluster(options);
  const holder = await leaseHolder(kube, options.davitNamespace);
  if (holder && !options.dryRun)
    throw new UserError(
      `davit is still running (${holder}) and would put its finalizers back; stop it first`,
    );
  let count = 0;
  for (const kind of parts.flatMap((part) => part.kinds)) {
    const objects = await kube
      .list(kind, { metadataOnly: true })
      .catch((error) => (hasStatus(error, 404) ? [] : Promise.reject(error)));
    for (const object of objects.filter((it) => hasFinalizer(it))) {
      if (!options.dryRun) await removeFinalizer(kube, kind, object);
      await print(
        `${kind.kind} ${keyOf(object.metadata)} ${options.dryRun ? "would be released" : "released"}`,
      );
      count++;
    }
  }
  if (count === 0) await print("No object has davit's finalizer.");
}
