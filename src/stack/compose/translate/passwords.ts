// Keeps passwords out of a Stack, and so out of its Deployments, where more people can read them.
import type { Workload } from "../../../workloads/spec/schema.ts";
import { placeOf } from "../read/model.ts";
import type { Subject, Translation } from "./context.ts";

const SECRET_NAME = /PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|PRIVATE|SALT/i;
const SECRET_VALUE = /:\/\/[^/@\s:]*:[^/@\s]+@|(password|pwd)=/i;
const HEALTH_VARIABLE = "DAVIT_HEALTHCHECK";

export function looksSecret(name: string, value = ""): boolean {
  return SECRET_NAME.test(name) || SECRET_VALUE.test(value);
}

/** A command into which a password was interpolated reaches the Pod through variables instead. */
export function withCommandsHidden(
  workload: Workload,
  { id, service, place }: Subject,
  translation: Translation,
): Workload {
  const { variables } = translation.project;
  const holdsSecret = (map: Record<string, unknown> | undefined, key: string) =>
    map?.[key] &&
    placeOf(map, key).variables.some((name) => looksSecret(name, variables.get(name)));
  const environment = { ...workload.environment };
  const expand: string[] = [];
  const keep = (name: string, text: string): void => {
    environment[name] = translation.hide(`command/${id}/${name}`, Buffer.from(text), place);
  };
  const hidden = (word: string): string => {
    const name = `DAVIT_ARG_${expand.length}`;
    expand.push(name);
    keep(name, word);
    return `$(${name})`;
  };
  let { command, args, health } = workload;
  if (holdsSecret(service, "command") || holdsSecret(service, "entrypoint"))
    [command, args] = [command?.map(hidden), args?.map(hidden)];
  // Kubernetes expands no secret variable in a probe, so a shell does.
  if (health?.kind === "command" && holdsSecret(service.healthcheck, "test")) {
    keep(
      HEALTH_VARIABLE,
      health.command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" "),
    );
    health = { ...health, command: ["/bin/sh", "-c", `eval "exec $${HEALTH_VARIABLE}"`] };
  }
  return { ...workload, command, args, expand, health, environment };
}
