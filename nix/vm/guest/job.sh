#!/bin/busybox sh
# shellcheck shell=dash
# Becomes the runner, as the launcher's job describes it. Descriptor 3 leads to the launcher.
set -eu
export HOME=/.vm/home TMPDIR=/.vm/scratch/tmp

mkdir -p $HOME/.config/dbassay
(umask 077 && cat /sys/firmware/qemu_fw_cfg/by_name/opt/dbassay/key/raw >$HOME/.config/dbassay/key)

# share TAG PATH
share() {
  mkdir -p "$2"
  mount -t 9p -o trans=virtio,msize=512000 "$1" "$2"
}

# place SOURCE PATH. What the store or a shared folder has there already is left alone.
place() {
  # First, since a path with .. in it leads nowhere until its folders exist.
  mkdir -p "${2%/*}/"
  [ -e "$2" ] || ln -s "$1" "$2"
  [ -d "$1" ] || cmp "$1" "$2"
}

# Calls share and place, exports variables, and sets $folder and the command line.
folder=
# shellcheck source=/dev/null
. /.vm/job/job
mkdir -p "$folder"
cd "$folder"

while read -r signal; do kill -s "$signal" $$; done <&3 >/dev/null 2>&1 &
echo ready >&3
exec "$@" 3>&-
