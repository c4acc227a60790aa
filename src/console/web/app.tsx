// The console's frame, and which view an address means.

import { render } from "preact";
import { useEffect, useReducer } from "preact/hooks";
import type { SessionView } from "../views.ts";
import { hrefOf, hrefWith, useAddress } from "./address.ts";
import { useLive } from "./api.ts";
import { Graphs } from "./graphs.tsx";
import { Mirror } from "./mirror.tsx";
import { Overview } from "./overview.tsx";
import { Loaded } from "./parts.tsx";
import { Sandboxes } from "./sandboxes.tsx";
import { Valkey } from "./valkey.tsx";

const SESSION_EVERY_MS = 30_000;
const REDRAW_MS = 5000;
const SECTIONS: Record<string, string> = {
  "": "Overview",
  sandboxes: "Sandboxes",
  valkey: "Valkey",
  stacks: "Stacks",
  workspaces: "Workspaces",
  mirror: "Mirror",
};

function App() {
  const { segments, query } = useAddress();
  const [section = "", ...rest] = segments;
  const session = useLive<SessionView>("/session", SESSION_EVERY_MS);
  const { namespaces = [], server } = session.data ?? {};
  const namespace = query.get("namespace") ?? session.data?.namespace ?? "";
  useEffect(() => {
    document.title = `${SECTIONS[section] ?? "Not found"} · davit`;
  }, [section]);
  // Ages and deadlines move on while their data stays the same.
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(() => void setInterval(redraw, REDRAW_MS), []);
  return (
    <>
      <header>
        <strong class="brand">davit</strong>
        <nav aria-label="Parts">
          {Object.entries(SECTIONS).map(([name, title]) => (
            <a key={name} href={hrefOf(name)} aria-current={name === section && "page"}>
              {title}
            </a>
          ))}
        </nav>
        <select
          aria-label="Namespace"
          title={server}
          value={namespace}
          onChange={({ currentTarget }) =>
            location.assign(hrefWith("namespace", currentTarget.value))
          }
        >
          {namespaces.length > 0 && <option value="">All namespaces</option>}
          {[...new Set([...namespaces, namespace])].filter(Boolean).map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </header>
      <main>
        <Loaded live={session.data ? { data: session.data } : session}>
          {() => (
            <View section={section} rest={rest} scope={`?${new URLSearchParams({ namespace })}`} />
          )}
        </Loaded>
      </main>
    </>
  );
}

/** `scope` is the query that picks the namespace. */
function View({ section, rest, scope }: { section: string; rest: string[]; scope: string }) {
  switch (section) {
    case "":
      return <Overview scope={scope} />;
    case "sandboxes":
      return <Sandboxes scope={scope} rest={rest} />;
    case "valkey":
      return <Valkey scope={scope} rest={rest} />;
    case "stacks":
    case "workspaces":
      return <Graphs key={section} kind={section} scope={scope} rest={rest} />;
    case "mirror":
      return <Mirror scope={scope} />;
    default:
      return <p class="empty">There is no such view.</p>;
  }
}

render(<App />, document.body);
