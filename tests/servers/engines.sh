#!/usr/bin/env bash
# Three Docker engines, each in a network namespace of its own: engines.sh FOLDER NETWORK
# NETWORK is the first two parts of their addresses.
# It prints a URL for each, by socket, TLS and SSH. Then it reads lines, `cut N` and `mend N`, and at
# the end of its input takes everything away. FOLDER/bin must come first on the client's PATH.
set -euo pipefail
cd "$1"
name=dba$$
net=$2.$(($$ % 250))
started=()

finish() {
  kill "${started[@]}" 2>/dev/null || true
  wait
  for space in hub 1 2 3; do ip netns delete "$name-$space" 2>/dev/null || true; done
  grep -o " $PWD/[^ ]*" /proc/mounts | sort -r | xargs -r umount --lazy || true
  rm -rf ./engine?
}
trap finish EXIT

# The bridge is in a namespace too, where this machine's firewall has no say.
hub() { ip -n "$name-hub" "$@"; }
ip netns add "$name-hub"
hub link add bridge up type bridge
ip link add "$name" type veth peer name client netns "$name-hub"
ip address add "$net.254/24" dev "$name"
ip link set "$name" up
hub link set client master bridge up

certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@" 2>/dev/null
}
signed=(-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE)
certificate -subj /CN=authority -keyout ca.key -out ca.pem
certificate -subj /CN=client -keyout key.pem -out cert.pem "${signed[@]}"
certificate -subj /CN=engine -keyout engine.key -out engine.pem "${signed[@]}" -addext "subjectAltName=IP:$net.2"
echo '{}' >daemon.json

for n in 1 2 3; do
  space=$name-$n
  ip netns add "$space"
  hub link add "port$n" type veth peer name eth0 netns "$space"
  hub link set "port$n" master bridge up
  ip -n "$space" address add "$net.$n/24" dev eth0
  ip -n "$space" link set eth0 up
  ip -n "$space" link set lo up
  tls=()
  ((n != 2)) || tls=(--host "tcp://$net.2:2376" --tlsverify --tlscacert ca.pem --tlscert engine.pem --tlskey engine.key)
  # `ip netns exec` would hide the cgroups. Under systemd, the default driver would want a slice.
  nsenter --net="/run/netns/$space" dockerd --config-file daemon.json --host "unix://$PWD/$n.sock" "${tls[@]}" \
    --data-root "$PWD/engine$n/data" --exec-root "$PWD/engine$n/run" --pidfile "$PWD/$n.pid" \
    --storage-driver "$(docker info --format '{{.Driver}}')" \
    --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$space" \
    --containerd-namespace "$space" --containerd-plugins-namespace "$space-plugins" &>"$n.log" </dev/null &
  started+=($!)
done

for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f "$key"; done
mkdir -p bin /run/sshd
printf '#!/bin/sh\nexec %s -F none -i %s/user_key -o UserKnownHostsFile=%s/known_hosts "$@"\n' \
  "$(command -v ssh)" "$PWD" "$PWD" >bin/ssh
chmod +x bin/ssh
echo "[$net.3]:2222 $(<host_key.pub)" >known_hosts
nsenter --net="/run/netns/$name-3" /usr/sbin/sshd -D -e -f /dev/null -h "$PWD/host_key" -o "ListenAddress=$net.3:2222" \
  -o "AuthorizedKeysFile=$PWD/user_key.pub" -o StrictModes=no -o PidFile=none -o UsePAM=yes &>sshd.log </dev/null &
started+=($!)

for n in 1 2 3; do
  until docker --host "unix://$PWD/$n.sock" version &>/dev/null; do
    kill -0 "${started[n - 1]}" || { cat "$n.log" >&2; exit 1; }
    sleep 0.2
  done
done
echo "unix://$PWD/1.sock tcp://$net.2:2376?certs=$PWD ssh://root@$net.3:2222$PWD/3.sock"

while read -r verb n; do
  case $verb in
    cut) hub link set "port$n" nomaster ;;
    mend) hub link set "port$n" master bridge ;;
  esac
done
