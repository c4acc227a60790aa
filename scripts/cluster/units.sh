# shellcheck shell=bash
# A unit (the hub, an API server, a node) is a process tree in a cgroup of its own, so that all of
# it, and nothing else, can be killed. $STATE/cgroups names the cluster's cgroup in each hierarchy.

cgroup_name=davit-cluster-$(cksum <<<"$STATE" | cut -d' ' -f1)

has_cgroup_v2() { [[ -f /sys/fs/cgroup/cgroup.controllers ]]; }

# delegate_controllers CGROUP: v2 allows this only in a cgroup that holds no process itself.
delegate_controllers() {
  sed -E 's/[^ ]+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"
}

make_cgroup() {
  local file
  [[ ! -d $1 ]] || return 0
  mkdir "$1"
  # In v1 a new cpuset is empty, and takes no process until it is filled.
  if ! has_cgroup_v2 && [[ -f $1/cpuset.cpus ]]; then
    for file in cpuset.{cpus,mems}; do cat "$1/../$file" >"$1/$file"; done
  fi
}

create_cgroups() {
  local cgroup
  if has_cgroup_v2; then
    # At the top, because the caller's own cgroup holds processes and so cannot delegate.
    echo "/sys/fs/cgroup/$cgroup_name"
  else
    # Below the caller's, so that the caller's limits hold.
    awk -F: -v name="$cgroup_name" \
      '$2 != "" { sub("name=", "", $2); print "/sys/fs/cgroup/" $2 $3 "/" name }' /proc/self/cgroup
  fi >"$STATE/cgroups"
  while read -r cgroup; do make_cgroup "$cgroup"; done <"$STATE/cgroups"
  if has_cgroup_v2; then
    { delegate_controllers /sys/fs/cgroup && delegate_controllers "/sys/fs/cgroup/$cgroup_name"; } ||
      die "cannot delegate cgroup v2 controllers. In a container, use the host's cgroup namespace."
  fi
}

# join_unit UNIT <CGROUPS: moves the calling process.
join_unit() {
  local cgroup
  while read -r cgroup; do
    make_cgroup "$cgroup/$1" 2>/dev/null || true # another caller may have just made it
    echo 0 >"$cgroup/$1/cgroup.procs"
  done
}

# start_unit UNIT CMD...: detached from the caller's terminal, pipes and proxy settings.
start_unit() {
  (
    join_unit "$1" <"$STATE/cgroups"
    unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
    cd /
    exec setsid "${@:2}"
  ) </dev/null >>"$STATE/log/$1.log" 2>&1 &
  echo $! >"$STATE/$1.pid"
  disown
  await is_running "$1"
}

# start_sealed_unit UNIT ARG...: runs cluster.sh as PID 1 of new namespaces.
start_sealed_unit() {
  local pid
  start_unit "$1" unshare --net --mount --uts --ipc --cgroup --pid --kill-child --mount-proc \
    "$self" "${@:2}"
  pid=$(pid_of "$1")
  await test -e "/proc/$pid/ns/net" -a ! "/proc/$pid/ns/net" -ef /proc/$$/ns/net
}

# A recorded PID counts only while it is in the unit's cgroup: the number may have been reused.
is_running() {
  [[ -f $STATE/$1.pid ]] && grep -qsE "/$cgroup_name/$1(/|$)" "/proc/$(<"$STATE/$1.pid")/cgroup"
}

pid_of() {
  is_running "$1" || die "$1 is not running"
  cat "$STATE/$1.pid"
}

# kill_unit [UNIT]: kills one unit, or all, and removes the cgroups. Fails while a process lingers.
# Mounts, links and firewall rules go with the namespaces.
kill_unit() {
  local cgroup
  while read -r cgroup; do
    [[ -d $cgroup/${1-} ]] || continue
    find "$cgroup/${1-}" -name cgroup.procs -print0 | xargs -0 cat | xargs -r kill -KILL || true
    find "$cgroup/${1-}" -depth -type d -delete || return 1
  done <"$STATE/cgroups"
}

# daemon NAME CMD...: a background process of the current unit, with its own log.
daemon() { "${@:2}" >>"$STATE/log/$1.log" 2>&1 & }
