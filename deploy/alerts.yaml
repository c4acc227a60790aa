# Prometheus alert rules. Scrape /metrics on the admin port of every davit Pod.
groups:
  - name: davit
    rules:
      - alert: DavitHasNoLeader
        expr: (max(leader_election_master_status{name="davit"}) or vector(0)) < 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica holds the Lease, so nothing is reconciled or failed over. Run `davit doctor`.
      - alert: DavitObjectsStalled
        expr: sum by (kind) (davit_objects{state="stalled"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects need a person. `davit status -A` says why."
      - alert: DavitObjectsNotReady
        expr: sum by (kind) (davit_objects{state="reconciling", kind!="SandboxPool"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.kind }} objects have been on their way for an hour. See `davit status -A`."
      - alert: DavitMirrorProblems
        expr: sum by (kind, reason) (davit_mirror_problems) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.kind }} objects are not mirrored: {{ $labels.reason }}. See `davit mirror status -A`."
      - alert: DavitPassesFail
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total[10m]) and on (instance, job) davit_build_info) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.controller }} controller keeps failing. Its log has the cause.
      - alert: DavitCannotReachApiServer
        expr: sum by (instance, host) (rate(rest_client_requests_total{code="<error>"}[5m]) and on (instance, job) davit_build_info) > 0.2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.host }}."
      - alert: DavitClaimsRefused
        expr: sum by (result) (rate(davit_sandbox_claims_total{result=~"POOL_FULL|NO_IDLE_POD|QUEUE_FULL|STARTUP_TIMEOUT|START_FAILED|INTERNAL"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Claims fail with {{ $labels.result }}. See `kubectl get sandboxpools -A -o wide`.
      - alert: DavitClaimsSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(davit_sandbox_claim_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels: { severity: info }
        annotations:
          summary: Most claims wait for a Pod. Raise the pools' warm, or give them autoscaling.
      - alert: DavitRouterFailsClosed
        expr: sum by (instance) (rate(davit_router_requests_total{outcome="503"}[5m])) > 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses sandbox traffic because its view is stale. See its /readyz."
      - alert: DavitRouterRestarts
        expr: increase(davit_router_restarts_total[30m]) > 2
        labels: { severity: warning }
        annotations:
          summary: Router threads of {{ $labels.instance }} keep ending, which cuts their connections.
      - alert: DavitIdleTimeoutsOnHold
        expr: rate(davit_sandbox_idle_rounds_skipped_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A router in sandbox.routers does not answer, so no unused sandbox is released.
      - alert: DavitControllerBlocked
        expr: max by (controller) (davit_controller_blocked) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The leader cannot run the {{ $labels.controller }} controller. Its /readyz says why.
      - alert: DavitClaimsUnserved
        expr: max by (reason) (davit_sandbox_unserved_claims) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} claimed Pods cannot be reached: {{ $labels.reason }}. See `davit status -A`."
      - alert: DavitValkeyBackupOverdue
        expr: max by (namespace, exported_namespace, kind, name) (davit_valkey_backup_overdue_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} is over an hour late for a good backup. See `kubectl get vkb -A`.
