import { expect, test } from "bun:test";
import { formatProblems } from "../../../src/lib/validation.ts";
import { validateSpec } from "../../../src/runtime/kinds/kind.ts";
import { ownerMarks } from "../../../src/runtime/ownership/marks.ts";
import { WorkspaceClasses } from "../../../src/workspace/kinds.ts";
import { loginSettings } from "../../../src/workspace/login/settings.ts";
import { sitesOf } from "../../../src/workspace/login/sites.ts";
import {
  annotationOf,
  expiredTickets,
  holderOf,
  newTicket,
  TICKET_MS,
} from "../../../src/workspace/login/tickets.ts";
import { httpd, registryOf } from "../../support/workloads.ts";

const web = { name: "web", protocol: "HTTP", port: 8080, serviceName: "app" };

test.each([
  [{ accessEndpoints: [web, { ...web, name: "raw", protocol: "TCP" }] }, "open the endpoint web"],
  [{ accessEndpoints: [{ ...web, filters: [{ requestMirror: {} }] }] }, "copy the login's cookie"],
  [{ workloads: registryOf({ app: { ...httpd(), exposure: "public" } }) }, "lead past the login"],
])("a class that would lead past its login is refused: %#", (more, message) => {
  const check = (login: boolean) =>
    validateSpec(WorkspaceClasses, {
      metadata: { name: "c" },
      spec: { login, workloads: registryOf({ app: httpd() }), accessEndpoints: [web], ...more },
    });
  expect(check(false).ok).toBe(true);
  expect(formatProblems(check(true).problems)).toContain(message);
});

test.each([
  [{ issuer: "http://id.example.com" }, "must be an https URL"],
  [{ issuer: "id.example.com" }, "must be an https URL"],
  [{ redirectUrl: "https://login.ws.example.com/callback" }, "/.davit/callback"],
])("a provider with %j is refused", (more, message) => {
  const redirectUrl = "https://login.ws.example.com/.davit/callback";
  const oidc = { issuer: "https://id.example.com", clientId: "davit", redirectUrl };
  expect(loginSettings.safeParse({ oidc }).success).toBe(true);
  expect(loginSettings.safeParse({ oidc: { ...oidc, ...more } }).error.message).toContain(message);
});

test("a ticket lasts five minutes, cannot be written to last longer, and is not in its note", () => {
  const [now, identity] = [1e12, { user: "ann", groups: [] }];
  const { ticket, annotations } = newTicket(identity, now);
  const note = annotations[annotationOf(ticket)];
  expect(JSON.stringify(annotations)).not.toContain(ticket);
  expect(holderOf(note, now + TICKET_MS - 1)).toEqual(identity);
  for (const at of [now + TICKET_MS, now - TICKET_MS]) expect(holderOf(note, at)).toBeUndefined();
  for (const text of [undefined, "{", "{}"]) expect(holderOf(text, now)).toBeUndefined();
  const workspace = { metadata: { annotations: { ...annotations, other: "x" } } };
  expect(expiredTickets(workspace, now)).toEqual({});
  expect(expiredTickets(workspace, now + TICKET_MS)).toEqual({ [annotationOf(ticket)]: null });
});

test("a host comes only from a Service in the workspace's own namespace, the oldest first", () => {
  const workspaceOf = (name: string) => ({
    kind: "WorkspaceDeployment",
    metadata: { namespace: "team", name, uid: name },
    spec: {},
  });
  const serviceOf = (owner: string, namespace: string, year: number) => ({
    metadata: {
      namespace,
      name: "davit-login-web",
      creationTimestamp: `${year}-01-01T00:00:00Z`,
      annotations: {
        ...ownerMarks(workspaceOf(owner)).annotations,
        "davit.dev/origin": "https://a-b.ws.test",
      },
    },
  });
  const services = [
    serviceOf("a-b", "ws-a-b", 2026),
    serviceOf("a", "ws-a", 2025),
    serviceOf("c", "team", 2024),
    serviceOf("gone", "ws-gone", 2023),
  ];
  const find = (key: string) => (key === "team/gone" ? undefined : workspaceOf(key.slice(5)));
  expect([...sitesOf(services, [], find)]).toMatchObject([
    ["a-b.ws.test", { workspace: { name: "a" }, owners: [], pods: [] }],
  ]);
});
