#!/bin/sh
# The readiness probe: a replica is ready only while it is in sync.
# shellcheck source=src/valkey/pod/common.sh
. /etc/davit/common.sh

has_slots() {
  ask cluster nodes | while read -r _ _ flags _ _ _ _ _ slots; do
    if contains "$flags" myself; then echo "$slots"; fi
  done
}

# Lets a restarted server find its primary while davit is away.
join_through_sentinels() {
  while read -r sentinel sentinel_port name user; do
    # shellcheck disable=SC2046,SC2086
    set -- $(REDISCLI_AUTH=$(cat $files/sentinel-login) $family-cli $tls -h "$sentinel" \
      -p "$sentinel_port" ${user:+--user "$user"} sentinel get-master-addr-by-name "$name")
    if [ $# = 2 ] && contains "$(ask_at "$1" "$2" info replication)" role:master; then
      if contains "$(ask info replication)" master_host:127.0.0.1; then ask replicaof "$1" "$2"; fi
      return
    fi
  done <$files/sentinels
}

if [ "$MODE" = sentinel ]; then
  [ "$(ask ping)" = PONG ]
  exit
fi

info=$(ask info replication persistence)
contains "$info" "
loading:0" || exit 1

if contains "$info" role:master; then
  if [ "$MODE" = cluster ]; then
    [ -n "$(has_slots)" ] || exit 1
  elif [ ! -e $run/is-primary ]; then
    # After a full outage, this tells which volume is the last primary's.
    date +%s >/data/promoted-at && : >$run/is-primary
  fi
  exit 0
fi

[ ! -e $run/is-primary ] || rm $run/is-primary
if contains "$info" master_link_status:up; then
  if contains "$info" slave_priority:0; then ask config set replica-priority 100; fi
  exit 0
fi
if [ -s $files/sentinels ] && contains "$info" master_host:127.0.0.1; then join_through_sentinels; fi
exit 1
