#!/usr/bin/env bash
# Starts a node. With JOIN set to HOST/PORT, a new one first waits for the peer that it is to join.
set -eu

if [[ -n ${JOIN-} && ! -d storage ]]; then
  until (exec 3<>"/dev/tcp/$JOIN") 2>/dev/null; do sleep 0.1; done
fi
# It does not start without any, although it calls nobody.
certificates=${BASH%/bin/bash}/ssl/cacert.pem
if [[ -f $certificates ]]; then export SSL_CERT_FILE=$certificates; fi
# The makers' image has the program there.
PATH=$PATH:/qdrant exec qdrant --disable-telemetry "$@"
