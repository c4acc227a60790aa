#!/bin/sh
# The stop hook: a primary hands over before it goes. If it cannot, SIGTERM follows, on which the
# server pauses writes and waits for its replicas to catch up.
# shellcheck source=src/valkey/pod/common.sh
. /etc/davit/common.sh

# await_handover TENTHS: waits while this is a primary with a replica.
await_handover() {
  left=$1
  while info=$(ask info replication) && contains "$info" role:master; do
    contains "$info" state=online || exit 0
    [ $((left -= 2)) -gt 0 ] || return
    sleep 0.2
  done
  # Clients get a moment to be sent to the new primary.
  sleep 1
  exit 0
}

info=$(ask info replication)
contains "$info" role:master || exit 0

if [ "$MODE" = cluster ]; then
  for line in $info; do
    case $line in slave*:ip=*,state=online*) ;; *) continue ;; esac
    replica=${line#*ip=}
    # In the background: a replica on a lost node is listed for a minute, and never answers.
    (exec >/dev/null 2>&1 && ask_at "${replica%%,*}" 6379 cluster failover) &
    await_handover 60
  done
else
  # davit makes this handover, since the Service and the Sentinels have to follow it.
  await_handover 100
fi
exit 0
