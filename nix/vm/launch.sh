# shellcheck shell=bash disable=SC2154
# The launcher's second half: boots the guest, relays output and signals, and exits as the runner did.

# How long the runner has to write its cancelled evidence, with room for an emulated CPU.
cancel_timeout=60

work=$(mktemp -d "$data_dir/dbassay-vm.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/job"
mkfifo "$work"/{stdout,stderr,control.in,control.out}
truncate -s "$disk" "$work/disk"
touch "$work/console"

# Prints its arguments as one line of shell.
quote() {
  local word
  for word; do printf "'%s' " "${word//\'/\'\\\'\'}"; done
  echo
}

# In a QEMU option a comma is written twice.
at=${work//,/,,}
qemu=(
  qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none
  -machine q35 -accel "$accel" -cpu max -smp "$cpus" -m "$memory"
  -kernel "$guest/kernel" -initrd "$guest/initrd" -append 'console=ttyS0 quiet panic=-1'
  -chardev "file,id=console,path=$at/console" -serial chardev:console
  -drive "if=virtio,format=raw,readonly=on,file=$guest/root.img"
  # cache=none passes on every flush, and keeps the host's page cache out of the measurement.
  -drive "if=virtio,format=raw,cache=none,file=$at/disk"
  # The key goes from its own file to the guest's memory, with no copy on any disk.
  -fw_cfg "name=opt/dbassay/key,file=${key//,/,,}"
  -device virtio-serial
  -chardev "file,id=stdout,path=$at/stdout" -device 'virtserialport,chardev=stdout,name=stdout'
  -chardev "file,id=stderr,path=$at/stderr" -device 'virtserialport,chardev=stderr,name=stderr'
  -chardev "pipe,id=control,path=$at/control" -device 'virtserialport,chardev=control,name=control'
)

# offer TAG PATH READONLY. With security_model=none, new files belong to the user who runs QEMU.
offer() {
  qemu+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap,readonly=$3"
    -device "virtio-9p-pci,fsdev=$1,mount_tag=$1")
}
offer store "$store" on
offer job "$work/job" on
offer results "$results" off
[[ -z $original ]] || offer original "$original" on

if [[ -n $signers ]]; then
  cp -- "$signers" "$work/job/signers"
  arguments+=(--signers=/.vm/job/signers)
fi
if [[ -n $plan ]]; then
  cp -- "$plan" "$work/job/plan"
  arguments+=(--plan=/.vm/job/plan)
fi

# Prints the lines by which the guest finds each input at the path that it has here.
placements() {
  local i path real source
  for ((i = 0; i < ${#inputs[@]}; i += 2)); do
    path=${inputs[i + 1]}
    resolve real "$path"
    source=$real
    if [[ ${inputs[i]} == file ]]; then
      cp -- "$real" "$work/job/input-$i"
      source=/.vm/job/input-$i
    fi
    # A shared folder may hold a link that leads out of it.
    quote place "$source" "$real"
    quote place "$source" "$path"
    # A contender may have named it by ~.
    [[ $path != "${HOME-}"/* ]] || quote place "$source" "/.vm/home${path#"${HOME-}"}"
  done
}
{
  [[ -z $original ]] || quote share original "$original"
  quote share results "$results"
  placements
  quote export "folder=$folder" "DBASSAY_VM=$guest" "DBASSAY_ACCEL=$accel"
  for name in GITHUB_{ACTIONS,REPOSITORY,WORKFLOW,RUN_ID,RUN_ATTEMPT,JOB}; do
    [[ ! -v $name ]] || quote export "$name=${!name}"
  done
  quote set -- "$dbassay" "$command" "${arguments[@]}"
} >"$work/job/job"

ready=false cancelled='' status='' line='' deadline=$((SECONDS + boot_timeout))
exec {to_guest}<>"$work/control.in" {from_guest}<>"$work/control.out"

# cancel SIGNAL STATUS. During the boot there is no evidence to save, so nothing to wait for.
# shellcheck disable=SC2317,SC2329 # the traps call it
cancel() {
  echo "$1" >&"$to_guest"
  if $ready; then deadline=${deadline:-$((SECONDS + cancel_timeout))}; else deadline=0; fi
  cancelled=$2
}
trap 'cancel INT 130' INT
trap 'cancel TERM 143' TERM HUP

# In sessions of their own, these three outlive a Ctrl-C, which only the runner should act on.
# A relay whose reader has gone keeps draining its pipe, or the guest would block.
relay=(setsid "$BASH" -c 'cat || cat >/dev/null')
"${relay[@]}" <"$work/stdout" &
"${relay[@]}" <"$work/stderr" >&2 &
# Held open until QEMU has them, so that the relays end even if it fails at once.
exec {stdout}>"$work/stdout" {stderr}>"$work/stderr"
echo "Booting the VM: $cpus CPUs, $memory of memory, $accel" >&2
setsid setpriv --pdeathsig KILL "${qemu[@]}" </dev/null >&2 &
vm=$!
exec {stdout}>&- {stderr}>&-

while [[ -z $status ]]; do
  alive=true
  kill -0 $vm 2>/dev/null || alive=false
  # The time may run out in the middle of a line.
  whole=true
  IFS= read -r -t 0.5 -u "$from_guest" part || whole=false
  line+=$part
  if $whole; then
    case $line in
    ready)
      ready=true
      [[ -n $cancelled ]] || deadline=''
      # QEMU has the disk open, so its space now returns however the launcher ends.
      # In the background, since a busy disk can delay it and a Ctrl-C would end it.
      rm -f "$work/disk" &
      ;;
    exit\ *) status=${line#exit } ;;
    esac
    line=''
  elif ! $alive || [[ -n $deadline && $SECONDS -ge $deadline ]]; then
    break
  fi
done

# With a status the guest powers itself off, after the last of its output.
[[ -n $status ]] || kill -KILL $vm 2>/dev/null || true
trap '' INT TERM HUP
wait 2>/dev/null

[[ -z $status$cancelled ]] || exit "${status:-$cancelled}"
tail -n 30 "$work/console" >&2
if $alive; then
  echo "error: the VM did not boot within $boot_timeout s; raise --vm-boot-timeout" >&2
  [[ $accel == tcg ]] || echo 'KVM can hang on a host that is itself a VM: try --accel tcg' >&2
else
  echo 'error: the VM stopped before the run ended; its last messages are above' >&2
fi
exit 1
