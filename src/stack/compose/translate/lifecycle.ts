// When a service starts, how it is checked, and whether it runs once or for good.
import { nearest } from "../../../lib/validation.ts";
import type { Workload } from "../../../workloads/spec/schema.ts";
import { entriesOf, type Model, placeOf, type Service } from "../read/model.ts";
import type { Project } from "../read/project.ts";
import type { Subject } from "./context.ts";

/** For a policy that sets no bound. Kubernetes doubles the pause each time, so this is ten minutes. */
const DEFAULT_RETRIES = 6;

function policyOf({ restart, deploy }: Service): { when?: string; retries?: number } {
  const { condition, max_attempts } = deploy?.restart_policy ?? {};
  const [when, retries] = restart?.split(":") ?? [];
  const word = condition ?? when;
  return {
    when: word === "none" || word === "false" ? "no" : word,
    retries: max_attempts ?? (retries ? Number(retries) : undefined),
  };
}

export function jobOf({ id, service }: Subject, model: Model): Workload["job"] {
  const { when, retries } = policyOf(service);
  const awaited = Object.values(model.services ?? {}).flatMap(({ depends_on }) =>
    entriesOf(depends_on).flatMap(([name, { condition }]) => (name === id ? [condition] : [])),
  );
  const place =
    when && placeOf(service, service.deploy?.restart_policy?.condition ? "deploy" : "restart");
  const said =
    service["x-davit"]?.job ??
    (awaited.includes("service_completed_successfully") ||
      service.deploy?.mode === "replicated-job" ||
      undefined);
  const serves = service.ports ?? service.expose ?? service.healthcheck ?? awaited.length > 0;
  const isJob = said ?? (when === "no" && !serves);
  if (place && said === undefined && isJob)
    place.note(
      "it runs once, as a job, and `up` waits for its end; x-davit: {job: false} keeps it running",
    );
  if (place && said === undefined && !isJob && (when === "no" || when === "on-failure"))
    place.note("it is restarted whenever it ends; x-davit: {job: true} runs it once");
  if (place && isJob && when !== "no" && when !== "on-failure")
    place.refuse('a service that runs to its end cannot always restart; use "no" or on-failure');
  if (!isJob) return undefined;
  return when === "on-failure" ? { retries: retries ?? DEFAULT_RETRIES } : {};
}

function testOf({ healthcheck }: Service): string[] | undefined {
  return healthcheck?.disable || healthcheck?.test?.[0] === "NONE" ? undefined : healthcheck?.test;
}

export function healthOf({ service }: Subject): Workload["health"] {
  const { healthcheck } = service;
  if (!healthcheck) return undefined;
  const [form, ...words] = testOf(service) ?? [];
  if (!healthcheck.test && !healthcheck.disable)
    return placeOf(service, "healthcheck").refuse(
      "needs a test: Kubernetes does not run an image's own HEALTHCHECK",
    );
  if (form === undefined) return undefined;
  if ((form !== "CMD" && form !== "CMD-SHELL") || words.length === 0)
    return placeOf(healthcheck, "test").refuse(
      "must be text, or a list of CMD or CMD-SHELL and the command",
    );
  return {
    kind: "command",
    command: form === "CMD" ? words : ["/bin/sh", "-c", ...words],
    intervalSeconds: Math.ceil(healthcheck.interval || 30),
    timeoutSeconds: Math.ceil(healthcheck.timeout || 30),
    failureThreshold: healthcheck.retries || 3,
    // Docker only marks a container as unhealthy. That also makes any start_period long enough.
    restart: false,
  };
}

export function orderOf(
  { service }: Subject,
  { model, inactive }: Project,
): Pick<Workload, "dependsOn" | "startsAfter"> {
  const services = new Map(Object.entries(model.services ?? {}));
  const declared = entriesOf(service.depends_on);
  for (const [name = ""] of (service.links ?? []).map((link) => link.split(":")))
    if (!declared.some(([other]) => other === name))
      declared.push([name, {}, placeOf(service, "links")]);
  const kept = declared.filter(([name, { condition, required = true, restart }, place]) => {
    const other = services.get(name);
    if (restart)
      place.note("restart is left out: a service is not restarted along with its dependency");
    if (other && condition === "service_healthy" && !testOf(other))
      place.refuse(
        `${name} has no healthcheck; add one, since Kubernetes does not run an image's own`,
      );
    if (other && condition === "service_completed_successfully" && other["x-davit"]?.job === false)
      place.refuse(`${name} is no job, so it never completes`);
    if (other || !required) return other !== undefined;
    return place.refuse(
      inactive.includes(name)
        ? `${name} is in a profile that is off; turn that on with --profile`
        : `there is no service "${name}"; the nearest is "${nearest(name, [...services.keys()])}"`,
    );
  });
  const those = (isStartEnough: boolean) =>
    Object.fromEntries(
      kept
        .filter(
          ([, { condition = "service_started" }]) =>
            (condition === "service_started") === isStartEnough,
        )
        .map(([name]) => [name, true as const]),
    );
  return { dependsOn: those(false), startsAfter: those(true) };
}
