import type { OverviewView } from "../views.ts";
import { hrefOf } from "./address.ts";
import { useLive } from "./api.ts";
import { HealthBadge, Loaded, Table } from "./parts.tsx";

const EVERY_MS = 4000;
const SECTION_OF_PART: Record<string, string> = {
  sandbox: "sandboxes",
  stack: "stacks",
  workspace: "workspaces",
};

function hrefOfProblem({ kind, object }: OverviewView["problems"][number]): string {
  const ref = object.split("/");
  if (kind === "Stack") return hrefOf("stacks", ...ref);
  if (kind === "WorkspaceDeployment") return hrefOf("workspaces", ...ref);
  if (/^Valkey(Cluster|Failover|Sentinel)$/.test(kind)) return hrefOf("valkey", kind, ...ref);
  if (kind === "SandboxBuild") return hrefOf("sandboxes", "templates", ...ref);
  if (kind === "part") return hrefOf(SECTION_OF_PART[object] ?? object);
  if (kind.startsWith("Valkey")) return hrefOf("valkey");
  if (kind.startsWith("Workspace")) return hrefOf("workspaces");
  return hrefOf(/^(Sandbox|Pod)/.test(kind) ? "sandboxes" : "mirror");
}

export function Overview({ scope }: { scope: string }) {
  return (
    <>
      <h1>Overview</h1>
      <Loaded live={useLive<OverviewView>(`/overview${scope}`, EVERY_MS)}>
        {({ isLeaderless, problems, parts }) => (
          <>
            {isLeaderless && (
              <p class="notice">
                No davit holds the Lease, so what follows may be out of date. Run davit doctor.
              </p>
            )}
            <h2>Problems</h2>
            <Table
              rows={problems}
              empty="No problems."
              columns={{
                Object: (it) => <a href={hrefOfProblem(it)}>{it.object}</a>,
                Kind: (it) => it.kind,
                Cause: (it) => <HealthBadge health={it} />,
                "What is wrong, and what to do": (it) => <span class="prose">{it.message}</span>,
              }}
            />
            <h2>Parts</h2>
            <div class="cards">
              {parts.map(({ part, summary }) => (
                <a key={part} class="card" href={hrefOf(SECTION_OF_PART[part] ?? part)}>
                  <strong class="title">{SECTION_OF_PART[part] ?? part}</strong>
                  {summary.split(", ").map((line) => (
                    <span key={line} class="muted">
                      {line}
                    </span>
                  ))}
                </a>
              ))}
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}
