// The Grafana dashboard. A test checks its metrics against those that davit serves.

const rate = (metric: string, by: string): string =>
  `sum by (${by}) (rate(${metric}[$__rate_interval]))`;
const quantile = (q: number, metric: string, by = "le"): string =>
  `histogram_quantile(${q}, ${rate(`${metric}_bucket`, by)})`;

/** Title, unit, and a query for each legend. */
const PANELS: [string, string, Record<string, string>][] = [
  [
    "Claim time",
    "s",
    {
      p50: quantile(0.5, "davit_sandbox_claim_duration_seconds"),
      p99: quantile(0.99, "davit_sandbox_claim_duration_seconds"),
    },
  ],
  ["Claims", "reqps", { "{{result}}": rate("davit_sandbox_claims_total", "result") }],
  [
    "Sandbox Pods",
    "short",
    { "{{pool}} {{phase}}": "sum by (pool, phase) (davit_sandbox_pool_pods) > 0" },
  ],
  [
    "Routed requests",
    "reqps",
    { "{{listener}} {{outcome}}": rate("davit_router_requests_total", "listener, outcome") },
  ],
  ["Why sandboxes end", "ops", { "{{reason}}": rate("davit_sandbox_releases_total", "reason") }],
  [
    "Objects by state",
    "short",
    { "{{kind}} {{state}}": "sum by (kind, state) (davit_objects) > 0" },
  ],
  ["Mirrors", "short", { "{{kind}}": "sum by (kind) (davit_mirror_mirrors)" }],
  ["Mirror writes", "ops", { "{{action}}": rate("davit_mirror_writes_total", "action") }],
  ["Mirror problems", "short", { "{{reason}}": "sum by (reason) (davit_mirror_problems)" }],
  [
    "Passes",
    "ops",
    {
      "{{controller}} {{result}}": rate("controller_runtime_reconcile_total", "controller, result"),
    },
  ],
  [
    "Pass time, p99",
    "s",
    {
      "{{controller}}": quantile(
        0.99,
        "controller_runtime_reconcile_time_seconds",
        "le, controller",
      ),
    },
  ],
  ["Queue depth", "short", { "{{name}}": "sum by (name) (workqueue_depth)" }],
  [
    "API server requests",
    "reqps",
    { "{{method}} {{code}}": rate("rest_client_requests_total", "method, code") },
  ],
  [
    "Memory",
    "bytes",
    { "{{instance}}": "process_resident_memory_bytes and on (instance, job) davit_build_info" },
  ],
  ["Leader", "short", { "{{instance}}": 'leader_election_master_status{name="davit"}' }],
];

export function dashboardFile(): Record<string, string> {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: Grafana fills it in.
  const datasource = { type: "prometheus", uid: "${datasource}" };
  const dashboard = {
    uid: "davit",
    title: "davit",
    schemaVersion: 39,
    time: { from: "now-1h", to: "now" },
    refresh: "30s",
    templating: { list: [{ name: "datasource", type: "datasource", query: "prometheus" }] },
    panels: PANELS.map(([title, unit, queries], i) => ({
      id: i + 1,
      type: "timeseries",
      title,
      datasource,
      gridPos: { x: (i % 3) * 8, y: Math.floor(i / 3) * 8, w: 8, h: 8 },
      fieldConfig: { defaults: { unit }, overrides: [] },
      targets: Object.entries(queries).map(([legendFormat, expr], j) => ({
        refId: String.fromCharCode(65 + j),
        legendFormat,
        expr,
      })),
    })),
  };
  return { "deploy/dashboard.json": `${JSON.stringify(dashboard, null, 2)}\n` };
}
