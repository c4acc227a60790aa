#!/bin/sh
# Starts the server, in such a way that one which has lost its data cannot overwrite its replicas.
# The arguments are the server's.
# shellcheck source=src/valkey/pod/common.sh
. /etc/davit/common.sh
conf=$run/server.conf

ip=${POD_IPS%%,*}
case $IP_FAMILY:$ip in IPv6:*.* | IPv4:*:*) ip=${POD_IPS##*,} ;; esac

announced=$ip
if [ -e $files/addresses ]; then
  while read -r pod address; do [ "$pod" != "$POD_NAME" ] || announced=$address; done <$files/addresses
fi

tags="~pod:$POD_UID $(cat $files/user-tags)"

# A setting that this server would refuse is left out and reported, so that it always starts.
add_settings() {
  while read -r tag line; do
    # The last line is an error too, and is reached only if the first is none.
    if contains "$(printf '%s\n' "$line" end-of-check | $family-server - 2>&1)" "'end-of-check'"; then
      printf '%s\n' "$line"
      tags="$tags ~config:$tag"
    else
      tags="$tags ~rejected:$tag"
    fi
  done <$files/settings
}

prepare_cluster() {
  shard=${POD_NAME%-*}
  user=davit-replication-${shard##*-}
  # Under its old id, an empty primary would be followed by its replicas. It starts as a stranger.
  if [ -e /data/nodes.conf ] && [ ! -d /data/appendonlydir ]; then
    if contains "$(cat /data/nodes.conf)" myself,master; then rm /data/nodes.conf; fi
  fi
  # They would still sync from it, by its address, so a stranger feeds no one until davit says so.
  while read -r line; do
    case $line in "\"user\" \"$user\" "*) [ ! -e /data/nodes.conf ] || line="$line +psync +sync" ;; esac
    printf '%s\n' "$line"
  done <$files/server.conf
  echo "masteruser $user"
  echo "cluster-announce-ip $ip"
}

is_standalone() {
  [ -e $files/standalone ] && [ "${POD_NAME##*-}" = 0 ] || return 1
  # After a restart in place the files may be out of date, so look for a replica too.
  [ -z "$restarted" ] || ! ask_at "${POD_NAME%-*}-1.$HEADLESS_SERVICE" 6379 ping >/dev/null 2>&1
}

prepare_failover() {
  cat $files/server.conf
  rm -f $run/is-primary
  if [ -s /data/promoted-at ]; then tags="$tags ~promoted:$(cat /data/promoted-at)"; fi
  is_standalone && return
  # A replica of nobody feeds no one, and at priority 0 no Sentinel picks it.
  echo "replicaof 127.0.0.1 1"
  echo "replica-priority 0"
}

prepare_sentinel() {
  cat $files/server.conf
  echo "sentinel myid $(cat "$files/id-${POD_NAME##*-}")"
  echo "sentinel announce-ip $ip"
  case $tls:$($family-server --version) in
    :* | *v=[0-8].* | *v=9.0.*) ;;
    *) echo "tls-auto-reload-interval 2" ;;
  esac
}

# A server with a log ignores dump.rdb. Under the log's old name, it becomes the start of the log.
take_up_dump() {
  if [ "$MODE" = cluster ]; then
    echo "/data/dump.rdb is not loaded, since its keys may belong to any shard." >&2
    exit 78
  fi
  mv /data/dump.rdb /data/appendonly.aof || exit
}

# As process 1, the shell would ignore the signal, and the Pod would sit out its grace period.
trap 'exit 143' TERM

restarted=
[ ! -e $conf ] || restarted=yes
[ -n "$DURABLE" ] || rm -rf /data/dump.rdb /data/appendonlydir
if [ -e /data/dump.rdb ] && [ ! -d /data/appendonlydir ] && [ ! -e /data/appendonly.aof ]; then
  take_up_dump
fi

# A Sentinel keeps what it has learnt in its config file.
if [ "$MODE" != sentinel ] || [ -z "$restarted" ]; then
  {
    "prepare_$MODE"
    # Behind a sidecar, a primary sees its replicas connect from another address.
    [ "$MODE" = sentinel ] || echo "replica-announce-ip $announced"
    [ -z "$MAXMEMORY" ] || echo "maxmemory $MAXMEMORY"
    add_settings
    echo "user davit-state off $tags"
  } >$conf
fi
exec $family-server $conf "$@"
