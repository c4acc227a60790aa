// Each alert fires on its fault and is silent without it, by Prometheus' own evaluation.
import { expect, test } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "yaml";
import { ROOT, run } from "../support/command.ts";

const RULES = join(ROOT, "deploy/alerts.yaml");
const steady = (value) => `${value}+0x90`;
const perMinute = (count) => `0+${count}x90`;
const bucket = (le) => `davit_sandbox_claim_duration_seconds_bucket{le="${le}"}`;
const replica = 'instance="a",job="davit"';

/** What is there in any case. Another controller's errors must not count as davit's. */
const BACKGROUND = {
  [`davit_build_info{${replica}}`]: steady(1),
  'controller_runtime_reconcile_errors_total{instance="b",job="other"}': perMinute(60),
  'rest_client_requests_total{instance="b",job="other",code="<error>"}': perMinute(60),
  'davit_objects{kind="SandboxPool",state="reconciling"}': steady(1),
  'davit_sandbox_claims_total{result="NOT_ALLOWED"}': perMinute(60),
  [bucket("1")]: perMinute(10),
  [bucket("+Inf")]: perMinute(10),
};

const gauge = (series) => [series, steady(0), steady(1)];
const counter = (series) => [series, steady(5), perMinute(60)];
/** By alert: a series, its values when all is well, and its values in the fault. */
const CASES = {
  DavitHasNoLeader: ['leader_election_master_status{name="davit"}', steady(1), "1 stale"],
  DavitObjectsStalled: gauge('davit_objects{kind="Stack",state="stalled"}'),
  DavitObjectsNotReady: gauge('davit_objects{kind="Stack",state="reconciling"}'),
  DavitMirrorProblems: gauge('davit_mirror_problems{kind="Secret",reason="Conflict"}'),
  DavitPassesFail: counter(`controller_runtime_reconcile_errors_total{${replica}}`),
  DavitCannotReachApiServer: counter(`rest_client_requests_total{${replica},code="<error>"}`),
  DavitClaimsRefused: counter('davit_sandbox_claims_total{result="POOL_FULL"}'),
  DavitClaimsSlow: [bucket("0.25"), perMinute(10), steady(0)],
  DavitRouterFailsClosed: counter('davit_router_requests_total{outcome="503"}'),
  DavitRouterRestarts: counter("davit_router_restarts_total"),
  DavitIdleTimeoutsOnHold: counter("davit_sandbox_idle_rounds_skipped_total"),
  DavitControllerBlocked: gauge('davit_controller_blocked{controller="stack"}'),
  DavitClaimsUnserved: gauge('davit_sandbox_unserved_claims{reason="Unreadable"}'),
  DavitValkeyBackupOverdue: [
    'davit_valkey_backup_overdue_seconds{name="a"}',
    steady(600),
    perMinute(60),
  ],
};

/** With this alert's fault, it and no other fires. */
function scenario(faulty?) {
  const chosen = Object.entries(CASES).map(([alert, [series, well, fault]]) => [
    series,
    alert === faulty ? fault : well,
  ]);
  const input = [...Object.entries(BACKGROUND), ...chosen];
  return {
    interval: "1m",
    input_series: input.map(([series, values]) => ({ series, values })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: "80m",
        exp_samples: faulty ? [{ labels: `{alertname="${faulty}"}`, value: 1 }] : [],
      },
    ],
  };
}

test("every alert has a case", async () => {
  const { groups } = parse(await Bun.file(RULES).text());
  const alerts = groups.flatMap(({ rules }) => rules.map(({ alert }) => alert));
  expect(alerts.sort()).toEqual(Object.keys(CASES).sort());
});

test("promtool sees each alert fire on its own fault, and none otherwise", async () => {
  const folder = mkdtempSync(join(tmpdir(), "davit-alerts-"));
  const file = join(folder, "tests.yaml");
  const tests = [scenario(), ...Object.keys(CASES).map(scenario)];
  await Bun.write(file, JSON.stringify({ rule_files: [RULES], tests }));
  const { code, stdout, stderr } = await run(["promtool", "test", "rules", file]);
  rmSync(folder, { recursive: true });
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining("SUCCESS")]);
});
