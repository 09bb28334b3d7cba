#!/usr/bin/env bash
# Runs inside the mongodb image, and starts members that allow TLS: mongodb.sh KEY MEMBERS
set -euo pipefail
umask 077

while read -r address name; do
  if [[ $name == "$HOSTNAME" ]]; then own=$address; fi
done </etc/hosts
certificate() {
  local name=$1
  shift
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
    -subj "/O=shop/CN=$name" -keyout "$name.key" -out "$name.crt" "$@"
}
certificate authority
certificate server -CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE \
  -addext "subjectAltName=IP:$own"
cat server.crt server.key >server.pem
# With the server's organisation, it would be taken for a member.
certificate holder -CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE -subj /CN=holder
cat holder.crt holder.key >holder.pem
echo "$1" >key

for ((port = 7001; port <= 7000 + $2; port++)); do
  mkdir "$port"
  mongod --dbpath="$port" --port="$port" --bind_ip="$own" --replSet="$HOSTNAME" --keyFile=key \
    --quiet --oplogSize=200 --maxConns=300 \
    --wiredTigerCacheSizeGB=0.25 --setParameter=enableTestCommands=1 --tlsMode=allowTLS \
    --tlsCertificateKeyFile=server.pem --tlsCAFile=authority.crt \
    --tlsAllowConnectionsWithoutCertificates &
done
wait -n
