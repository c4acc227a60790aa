// The init containers that fill new volumes from a workload's image.
import type { Container, Volume } from "../../kube/builtin.ts";
import { hashOf } from "../../lib/digest.ts";
import { fitName } from "../../runtime/kinds/names.ts";
import { nameOf, sortedEntries } from "../names.ts";
import type { PodDefaults, Workload } from "../spec/schema.ts";
import { stackVolumeName } from "./mounts.ts";
import { DATA_FOLDER } from "./volumes.ts";

const TARGET = "/.davit-volume";
const SHELL = "/.davit-shell";

/**
 * Arguments: the image's folder, then the volume. The copy is made aside and renamed once whole,
 * so a run that was cut short is redone or finished, and only our own folders are ever removed.
 * This text is in Pod templates: changing it restarts every workload that seeds.
 */
export const SEED_SCRIPT = `set -eu
PATH=${SHELL}:$PATH
exists() { [ -e "$1" ] || [ -L "$1" ]; }
cd "$2"
if exists .davit-seeded; then exit 0; fi
if ! exists .davit-staged; then
  rm -rf .davit-copying
  for entry in * .[!.]* ..?*; do
    if [ "$entry" != lost+found ] && exists "$entry"; then exit 0; fi
  done
  if [ ! -d "$1" ]; then echo "$1 is not a folder in the image" >&2; exit 1; fi
  mkdir .davit-copying
  cp -a "$1/." .davit-copying
  { chown "$(stat -Lc %u:%g "$1")" . && chmod "$(stat -Lc %a "$1")" .; } 2>/dev/null || true
  sync -f . 2>/dev/null || sync
  mv .davit-copying .davit-staged
fi
for entry in .davit-staged/* .davit-staged/.[!.]* .davit-staged/..?*; do
  if exists "$entry" && ! exists "./\${entry#*/}"; then mv "$entry" .; fi
done
: >.davit-seeded
rm -rf .davit-staged
`;

/**
 * The same for a stack's own volume, by Docker's rule: an empty one gets the folder's content, owner
 * and mode; with no folder given, it is opened to all. A third argument is its owner. Other Pods may have the data folder mounted, so
 * it is filled and never replaced. Changing this text restarts workloads too.
 */
export const FILL_SCRIPT = `set -eu
PATH=${SHELL}:$PATH
exists() { [ -e "$1" ] || [ -L "$1" ]; }
cd "$2"
mkdir -p ${DATA_FOLDER}
staged=.staged-$4
if ! exists "$staged"; then
  for entry in ${DATA_FOLDER}/* ${DATA_FOLDER}/.[!.]* ${DATA_FOLDER}/..?*; do
    if exists "$entry"; then exit 0; fi
  done
  if [ -z "$1" ]; then chmod 777 ${DATA_FOLDER} 2>/dev/null || true; fi
  if [ -d "$1" ]; then
    { chown "$(stat -Lc %u:%g "$1")" ${DATA_FOLDER} && chmod "$(stat -Lc %a "$1")" ${DATA_FOLDER}; } 2>/dev/null || true
  fi
  if [ -n "$3" ]; then chown "$3" ${DATA_FOLDER} 2>/dev/null || true; fi
  if [ ! -d "$1" ]; then exit 0; fi
  copy=$(mktemp -d .copying-XXXXXX)
  trap 'rm -rf "$copy"' EXIT
  cp -a "$1/." "$copy"
  sync -f . 2>/dev/null || sync
  mv -T "$copy" "$staged" 2>/dev/null || true
fi
for entry in "$staged"/* "$staged"/.[!.]* "$staged"/..?*; do
  if exists "$entry" && ! exists "${DATA_FOLDER}/\${entry#*/}"; then mv "$entry" ${DATA_FOLDER}/; fi
done
rm -rf "$staged"
`;

export function podVolumeName(volume: string): string {
  return fitName(`volume-${nameOf(volume)}`);
}

/** Commands are as the process should get them: the caller escapes them. */
export function seeding(
  workload: Workload,
  { seedShellImage, securityContext, containerSecurityContext }: PodDefaults,
): { containers: Container[]; volumes: Volume[] } {
  const shell = seedShellImage ? [{ name: "shell", mountPath: SHELL }] : [];
  const seeder = (name: string, volume: string, script: string, args: string[]): Container => ({
    name: fitName(name),
    image: workload.artifact.image,
    command: [seedShellImage ? `${SHELL}/sh` : "/bin/sh", "-c", script, "seed", ...args],
    volumeMounts: [{ name: volume, mountPath: TARGET }, ...shell],
    terminationMessagePolicy: "FallbackToLogsOnError",
  });
  const own = sortedEntries(workload.persistence)
    .filter(([, { seed }]) => seed)
    .map(([id, { mountPath }]) =>
      seeder(`davit-seed-${nameOf(id)}`, podVolumeName(id), SEED_SCRIPT, [mountPath, TARGET]),
    );
  const { uid, gid } = workload.user ?? {};
  const owner = [uid, gid].filter((it) => it !== undefined).join(":");
  const mayBeRoot = !(containerSecurityContext?.runAsNonRoot ?? securityContext?.runAsNonRoot);
  const shared = sortedEntries(workload.mounts).flatMap(([path, { volume, seed }]) => {
    if (!seed || volume === undefined) return [];
    const args = [seed === "image" ? path : "", TARGET, owner, nameOf(workload.id)];
    const name = `davit-fill-${hashOf(path, 8)}`;
    // Only root can write to a new disk, and hand it to the image's user.
    const asRoot = mayBeRoot && { securityContext: { runAsUser: 0 } };
    return { ...seeder(name, stackVolumeName(volume), FILL_SCRIPT, args), ...asRoot };
  });
  const containers = [...own, ...shared];
  if (!seedShellImage || containers.length === 0) return { containers, volumes: [] };
  const lender = {
    name: "davit-shell",
    image: seedShellImage,
    command: [
      "/bin/sh",
      "-c",
      `cp /bin/busybox ${SHELL}/ && ${SHELL}/busybox --install -s ${SHELL}`,
    ],
    volumeMounts: shell,
  };
  return { containers: [lender, ...containers], volumes: [{ name: "shell", emptyDir: {} }] };
}
