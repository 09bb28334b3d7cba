#!/usr/bin/env bash
# Starts an OpenSearch node in the current folder, which has opensearch.yml, Password.java and login: start.sh HEAP
set -euo pipefail

programs=$(dirname "$(dirname "$(command -v opensearch)")")
installed=$programs/libexec/opensearch

# The server writes to its home and needs a plugins folder there, so each node has its own.
mkdir -p config logs plugins tmp
ln -sf "$installed"/{agent,bin,lib,modules} .
cp -f "$installed/config/log4j2.properties" opensearch.yml login config
{
  grep -Ev '^-Xm[sx]|gc\.log' "$installed/config/jvm.options"
  # A killed JVM would leave its performance counters in /tmp.
  printf '%s\n' "-Xms$1" "-Xmx$1" -XX:-UsePerfData
} >config/jvm.options

# A plugin must be made for the server's own version. A restart finds it there.
plugin=plugins/dbassay-password
if [[ ! -d $plugin ]]; then
  jdk=$programs/lib/jvm/bin
  "$jdk/javac" -J-XX:-UsePerfData -J-XX:TieredStopAtLevel=1 -cp 'lib/*' -d classes Password.java
  mkdir $plugin
  "$jdk/jar" -J-XX:-UsePerfData -J-Djava.io.tmpdir=tmp --create --file $plugin/password.jar -C classes .
  {
    grep -E '^(java|opensearch)\.version=' modules/reindex/plugin-descriptor.properties
    printf '%s\n' name=dbassay-password 'description=Asks for a password' version=1 classname=dbassay.Password
  } >$plugin/plugin-descriptor.properties
fi

# The launcher splits the temporary folder's path at spaces, so that one is relative.
export OPENSEARCH_HOME=$PWD OPENSEARCH_JAVA_HOME=$programs/lib/jvm OPENSEARCH_TMPDIR=tmp
exec bash bin/opensearch
