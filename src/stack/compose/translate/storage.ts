// A service's volumes, bind mounts, secrets and configs, as a workload's mounts and files.
import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import { posix, relative, resolve } from "node:path";
import { messageOf } from "../../../lib/errors.ts";
import { readBytes, reasonOf } from "../../../lib/user-files.ts";
import { nameOf } from "../../../workloads/names.ts";
import type { Scalar, StackVolume, Workload } from "../../../workloads/spec/schema.ts";
import type { Place } from "../findings.ts";
import {
  type Content,
  entriesOf,
  type Grant,
  type Mount,
  pathFrom,
  placeOf,
} from "../read/model.ts";
import type { Subject, Translation } from "./context.ts";
import { copyOf, isInside, type LocalCopy } from "./local-files.ts";

type Storage = Required<Pick<Workload, "files" | "fileModes" | "mounts">>;

const DEFAULT_VOLUME: StackVolume = { sizeGiB: 1, retention: "retain" };
const ENGINE_SOCKET = /(docker|podman|containerd)\.sock$|docker_engine$/;
const CLOCK_FILES = ["/etc/localtime", "/etc/timezone"];
const OF_THE_MACHINE =
  /^(\/($|(proc|sys|dev|run|etc|usr|lib|boot|var\/(run|log|lib))(\/|$))|[A-Za-z]:)/;
/** What keeps an empty folder in git. */
const PLACEHOLDERS = [".gitkeep", ".keep", ".gitignore"];

export async function storageOf(subject: Subject, translation: Translation): Promise<Storage> {
  const { service } = subject;
  const storage: Storage = { files: {}, fileModes: {}, mounts: {} };
  // Outer mounts first, so that an inner one can replace what they put at its path.
  const mounts = entriesOf(service.volumes).sort(([a], [b]) => a.length - b.length);
  for (const [target, mount, place] of mounts) {
    clear(storage, target);
    const site = { target, mount, place, storage };
    if (mount.type === "bind") addBind(site, translation);
    else if (mount.type === "volume") addVolume(site, subject, translation);
    else if (mount.type === "tmpfs") storage.mounts[target] = { medium: "memory" };
    else
      place.refuse(`a mount of type ${mount.type} is not supported; use a volume or a bind mount`);
  }
  for (const written of [...(service.tmpfs ?? []), ...(service.shm_size ? ["/dev/shm"] : [])]) {
    const [path = "", options] = written.split(":");
    if (options)
      placeOf(service, "tmpfs").note("its options are left out; the memory limit bounds it");
    storage.mounts[posix.resolve("/", path)] = { medium: "memory" };
  }
  await addGrants(storage, subject, translation);
  return storage;
}

async function addGrants(
  storage: Storage,
  { service }: Subject,
  translation: Translation,
): Promise<void> {
  for (const kind of ["secrets", "configs"] as const) {
    for (const [target, grant, place] of entriesOf(service[kind])) {
      const value = await grantedValue(kind, grant, place, translation);
      if (value) storage.files[target] = value;
      if (value && grant.mode !== undefined)
        storage.fileModes[target] = modeOf(grant, grant.mode, place);
      if (grant.uid ?? grant.gid)
        place.note("uid and gid are left out: root owns the file, and all can read it");
    }
  }
}

function clear(storage: Storage, target: string): void {
  for (const map of Object.values(storage))
    for (const path of Object.keys(map).filter((it) => isInside(target, it))) delete map[path];
}

function modeOf({ uid, gid }: Grant, mode: number, place: Place): string {
  const isForOthers = uid !== undefined || gid !== undefined;
  if (!isForOthers && (mode & 0o004) === 0)
    place.note("root owns the file, so with this mode other users cannot read it");
  const readable = isForOthers ? mode | 0o444 | (mode & 0o100 && 0o111) : mode;
  return readable.toString(8).padStart(4, "0");
}

interface Site {
  readonly target: string;
  readonly mount: Mount;
  readonly place: Place;
  readonly storage: Storage;
}

function addVolume(
  { target, mount, place, storage }: Site,
  { id, service }: Subject,
  translation: Translation,
): void {
  const { source } = mount;
  const volume = source ?? nameOf(`${id}${target}`);
  const [, declared] =
    entriesOf(translation.project.model.volumes).find(([name]) => name === source) ?? [];
  if (source && !declared)
    place.refuse(`there is no volume "${source}"; add it under the top-level volumes`);
  if (!source && (service.deploy?.replicas ?? service.scale ?? 1) > 1)
    place.refuse(
      "replicas cannot each have a volume of their own; name it to share it, or use tmpfs",
    );
  if (declared?.external)
    placeOf(declared, "external").refuse(
      "a Docker volume cannot be reached from the cluster; remove this key to get a new volume",
    );
  const settings = source ? declared?.["x-davit"] : { retention: "delete-on-destroy" };
  translation.volumes.set(volume, { ...DEFAULT_VOLUME, ...settings } as StackVolume);
  storage.mounts[target] = {
    volume,
    readOnly: mount.read_only,
    seed: mount.volume?.nocopy ? undefined : "image",
  };
}

function addBind(site: Site, translation: Translation): undefined {
  const { target, mount, place, storage } = site;
  const written = mount.source ?? "";
  const source = pathFrom(place, written);
  const folder = resolve(translation.project.folder);
  if (!written) return place.refuse("needs a source");
  if (ENGINE_SOCKET.test(written))
    return place.refuse(
      "there is no Docker socket in a Pod; remove this mount, or put the service behind a profile",
    );
  if (CLOCK_FILES.includes(written))
    return place.note("is left out, so the time zone is the image's; set TZ instead");
  if (OF_THE_MACHINE.test(written) && !isInside(folder, source))
    return place.refuse(
      "a Pod cannot see this machine's own files; copy them beside the compose file, or use a named volume",
    );
  let copy: LocalCopy;
  try {
    copy = existsSync(source) ? copyOf(source) : { files: [], folders: [""] };
  } catch (error) {
    return place.refuse(`${written}: ${reasonOf(error)}`);
  }
  const isEmpty =
    copy.files.every(({ path }) => PLACEHOLDERS.includes(path)) && copy.folders.length === 1;
  if (isEmpty && !existsSync(source) && /[^/.]\.(?!d$)\w{1,5}$/.test(written))
    return place.refuse(`${written}: no such file`);
  const label = relative(folder, source);
  if (isEmpty) return addDataFolder(site, label, translation);
  // Scratch folders hide what the image has there, and let any user add files, as on the user's disk.
  for (const path of copy.folders) storage.mounts[posix.join(target, path)] = {};
  for (const { path, bytes, isExecutable } of copy.files) {
    const at = posix.join(target, path);
    storage.files[at] = translation.hide(`file/${posix.join(label, path)}`, bytes, place);
    if (isExecutable) storage.fileModes[at] = "0755";
  }
  if (!isInside(folder, source))
    place.note(
      `${written} is outside the project's folder, and is copied into a Secret in the cluster`,
    );
  if (!mount.read_only)
    place.note(
      "is copied: its files are read-only, and new ones last only as long as the Pod. With :ro there is no such note",
    );
}

function addDataFolder(
  { target, mount, place, storage }: Site,
  label: string,
  { volumes, project }: Translation,
): undefined {
  const volume = nameOf(`folder-${label}`);
  if (Object.hasOwn(project.model.volumes ?? {}, volume))
    return place.refuse(
      `would become the volume ${volume}, which is declared too; use a named volume`,
    );
  volumes.set(volume, DEFAULT_VOLUME);
  storage.mounts[target] = {
    volume,
    readOnly: mount.read_only,
    seed: mount.read_only ? undefined : "empty",
  };
  place.note(
    `is empty here, so it becomes the volume ${volume}; what is written stays in the cluster`,
  );
}

async function grantedValue(
  kind: "secrets" | "configs",
  { source }: Grant,
  place: Place,
  translation: Translation,
): Promise<Scalar | undefined> {
  const [, declared, at = place] =
    entriesOf(translation.project.model[kind]).find(([name]) => name === source) ?? [];
  if (!declared) return place.refuse(`there is no "${source}" under the top-level ${kind}`);
  if (declared.external) {
    const ref = declared.name ?? source;
    at.note(`is read from the key ${source} of the Secret ${nameOf(ref)}, which you create`);
    return { kind: "secret", reference: { source: "secret-store", ref: nameOf(ref), key: source } };
  }
  const bytes = await bytesOf(declared, at, translation);
  const isPlain =
    kind === "configs" && declared.environment === undefined && at.variables.length === 0;
  if (bytes && isPlain && isUtf8(bytes)) return { kind: "literal", value: bytes.toString() };
  return bytes && translation.hide(`${kind}/${source}`, bytes, at);
}

async function bytesOf(
  declared: Content,
  place: Place,
  { project }: Translation,
): Promise<Buffer | undefined> {
  const { file, environment, content } = declared;
  if ([file, environment, content].filter((it) => it !== undefined).length !== 1)
    return place.refuse("needs one of file, environment and content");
  if (file !== undefined) {
    const at = placeOf(declared, "file");
    return readBytes(relative(".", pathFrom(at, file))).catch((error) =>
      at.refuse(messageOf(error)),
    );
  }
  const text = content ?? project.variables.get(environment ?? "");
  if (text === undefined)
    return placeOf(declared, "environment").refuse(`the variable ${environment} is not set`);
  return Buffer.from(text);
}
