#!/usr/bin/env bash
# Runs the unit tests, the cluster suites or both, and ends with one line of totals.
#   test.sh unit | cluster | all | slow
# SUITES="a b" picks folders of test/cluster/, or with `slow` of test/.
# JOBS (2) of them run at once, each in its own cluster.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

passed=${UNIT_PASSED:-0} failed=${UNIT_FAILED:-0}
unset UNIT_PASSED UNIT_FAILED
declare -A running=()
failures=()
((failed == 0)) || failures=(unit)
mode=cluster parent=test/cluster

output_of() { sed 's/\x1b\[[0-9;]*m//g' "build/logs/$1.txt"; }

# tally NAME EXIT_STATUS: a run that ends badly counts as a failure even if no test failed.
tally() {
  local pass fail
  read -r pass fail < <(output_of "$1" |
    awk '/^ *[0-9]+ pass$/ { pass = $1 } /^ *[0-9]+ fail$/ { fail = $1 } END { print pass + 0, fail + 0 }')
  if (($2 != 0 && fail == 0)); then fail=1; fi
  passed=$((passed + pass)) failed=$((failed + fail))
  ((fail == 0)) || failures+=("$1")
}

# The causes again, in few lines, since a CI service may keep only the last twenty.
repeat_failures() {
  local name lines=$((16 / ${#failures[@]}))
  for name in "${failures[@]}"; do
    output_of "$name" | awk '
      /^ *[0-9]+ tests? failed:/ { exit }
      /^(\(fail\)|[A-Za-z]*[Ee]rror:|Expected|Received|panic|# Unhandled| +\^ this test| +at .*\.test\.ts)/ {
        if (++shown <= most) print substr($0, 1, 300)
      }' most="$lines" || true
  done
  say "Failed: ${failures[*]} (output in build/logs/)"
}

# By name. Bun would take the file system's order, which differs from machine to machine.
tests_in() { find "./$1" -name '*.test.ts' | LC_ALL=C sort; }

run_unit_tests() {
  local files status=0
  mapfile -t files < <(tests_in test/unit)
  say "Unit tests"
  bun test --timeout 120000 "${files[@]}" 2>&1 | tee build/logs/unit.txt || status=$?
  tally unit "$status"
}

# Heaviest first, so that no long suite starts last.
list_suites() {
  local names name weight
  read -ra names <<<"${SUITES:-$(find test -path 'test/cluster/*' -prune -type d -printf '%f ')}"
  for name in "${names[@]}"; do
    [[ -d $parent/$name ]] || die "there is no suite $parent/$name"
    weight=$(grep -soP '^WEIGHT="?\K\d+' "$parent/$name/cluster.env") || weight=0
    echo "$weight $name"
  done | sort -k1,1nr -k2 | cut -d' ' -f2
}

start_suite() {
  local files
  mapfile -t files < <(tests_in "$parent/$1")
  say "Starting suite $1"
  STATE=$root/build/cluster/test-$1-$$ scripts/with-cluster.sh --suite "$parent/$1" \
    bun test --timeout 300000 "${files[@]}" </dev/null &>"build/logs/$1.txt" &
  running[$!]="$1 $SECONDS"
}

# Not `wait -n`, which overlooks a job that ended before the call.
finish_a_suite() {
  local pid name started status=0 verdict=passed
  while true; do
    for pid in "${!running[@]}"; do kill -0 "$pid" 2>/dev/null || break 2; done
    sleep 0.5
  done
  wait "$pid" || status=$? verdict=FAILED
  read -r name started <<<"${running[$pid]}"
  unset "running[$pid]"
  say "Suite $name $verdict after $((SECONDS - started)) s"
  cat "build/logs/$name.txt"
  tally "$name" "$status"
}

stop_suites() {
  trap '' INT TERM HUP
  ((${#running[@]} > 0)) || return 0
  kill "${!running[@]}" 2>/dev/null || true
  wait
}

run_cluster_suites() {
  local suites name
  [[ ${JOBS:=2} =~ ^[1-9][0-9]*$ ]] || die "JOBS must be a positive number, not '$JOBS'"
  # Each suite's shape is its own, whatever the caller has exported.
  unset CLUSTERS NODES IMAGES
  suites=$(list_suites)
  if [[ -z ${CLUSTER_PREPARED-} ]]; then
    for name in $suites; do scripts/cluster.sh prepare "$parent/$name"; done
  fi
  UNIT_PASSED=$passed UNIT_FAILED=$failed become_root "$mode"
  export CLUSTER_PREPARED=1
  trap stop_suites EXIT
  trap 'exit 130' INT TERM HUP
  for name in $suites; do
    ((${#running[@]} < JOBS)) || finish_a_suite
    start_suite "$name"
  done
  while ((${#running[@]} > 0)); do finish_a_suite; done
}

mkdir -p build/logs
case ${1-} in
  unit) run_unit_tests ;;
  cluster) run_cluster_suites ;;
  slow)
    mode=slow parent=test SUITES=${SUITES:-snapshots frameworks valkey chaos hostile login console upgrade}
    run_cluster_suites
    ;;
  all)
    run_unit_tests
    run_cluster_suites
    ;;
  *) die "usage: scripts/test.sh unit | cluster | all | slow" ;;
esac
((${#failures[@]} == 0)) || repeat_failures
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
