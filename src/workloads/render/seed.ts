// The init containers that fill new volumes from a workload's image.
import type { Container, Volume } from "../../kube/builtin.ts";
import { fitName } from "../../runtime/kinds/names.ts";
import { nameOf, sortedEntries } from "../names.ts";
import type { PodDefaults, Workload } from "../spec/schema.ts";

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

export function podVolumeName(volume: string): string {
  return fitName(`volume-${nameOf(volume)}`);
}

/** Commands are as the process should get them: the caller escapes them. */
export function seeding(
  workload: Workload,
  { seedShellImage }: PodDefaults,
): { containers: Container[]; volumes: Volume[] } {
  const shell = seedShellImage ? [{ name: "shell", mountPath: SHELL }] : [];
  const containers = sortedEntries(workload.persistence)
    .filter(([, { seed }]) => seed)
    .map(([id, { mountPath }]) => ({
      name: fitName(`davit-seed-${nameOf(id)}`),
      image: workload.artifact.image,
      command: [
        seedShellImage ? `${SHELL}/sh` : "/bin/sh",
        "-c",
        SEED_SCRIPT,
        "seed",
        mountPath,
        TARGET,
      ],
      volumeMounts: [{ name: podVolumeName(id), mountPath: TARGET }, ...shell],
      terminationMessagePolicy: "FallbackToLogsOnError",
    }));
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
