# shellcheck shell=bash disable=SC2034,SC2154
# The launcher's first half: reads the command line and refuses what cannot work, before any boot.
# default.nix sets $dbassay and $guest, and launch.sh follows.

usage='Runs dbassay in its pinned VM. Takes the arguments of run, versus and reproduce, and:

      --vm-cpus N                Virtual CPUs [default: 2]
      --vm-memory SIZE           Memory, such as 4096M or 8G [default: 4G]
      --vm-disk SIZE             Scratch disk, a sparse file [default: 32G]
      --vm-boot-timeout SECONDS  Deadline for the boot [default: 60 with kvm, 300 with tcg]
      --accel kvm|tcg            tcg emulates the CPU [default: kvm if /dev/kvm is usable]
      --data-dir DIR             Where the scratch disk goes [default: /var/tmp]

The commands that measure nothing run on the host.
'

refuse() {
  echo "error: $1" >&2
  exit 2
}

# expect OPTION VALUE PATTERN DESCRIPTION
expect() {
  [[ $2 =~ ^($3)$ ]] || refuse "$1 takes $4, not '$2'"
}

# resolve VARIABLE PATH: the absolute path, which may end in a newline.
resolve() {
  IFS= read -rd '' "$1" < <(realpath -zm -- "$2")
}

# The guest mounts a shared folder at its own path, where it must not hide the guest's system.
shareable() {
  case $1 in
  '' | / | /bin | /dev | /etc | /lib* | /nix | /nix/store | /proc | /run | /sbin | /sys | /usr | /var)
    refuse "the VM cannot share '${1:-/}' with this host; use a folder below it"
    ;;
  esac
}

# check_input KIND PATH, as --list-inputs prints them: refuses what the guest cannot be given.
check_input() {
  local real
  resolve real "$2"
  case $1 in
  file) [[ -f $real ]] || refuse "the VM can be given only a plain file, not '$2'" ;;
  programs) [[ $real == "${guest%/*}"/* ]] || refuse 'the VM sees only --programs in the Nix store' ;;
  target) refuse 'the VM cannot run a target file, whose driver needs the programs of this host; use .#bench' ;;
  url) refuse 'the VM has no network, so it cannot reach a URL; use .#bench' ;;
  markdown) refuse 'the VM cannot write that file; give --markdown alone, and redirect what it prints' ;;
  *) refuse "the VM has an engine of its own, so it takes no --$1; use .#bench" ;;
  esac
}

cpus=2 memory=4G disk=32G boot_timeout='' accel='' data_dir=/var/tmp
output='' signers='' plan='' original='' dry_run=false
command='' key_option=() arguments=() inputs=()

while (($#)); do
  option=${1%%=*}
  case $option in
  --vm-cpus | --vm-memory | --vm-disk | --vm-boot-timeout | --accel | --data-dir | --output | --key | \
    --signers | --plan | --data | --runtime | --client-cpus | --server-cpus | --memory | --programs | \
    --budget | --revision)
    if [[ $1 == *=* ]]; then value=${1#*=}; else value=${2-} && shift; fi
    [[ -n $value ]] || refuse "$option needs a value"
    ;;&
  --vm-cpus) cpus=$value ;;
  --vm-memory) memory=$value ;;
  --vm-disk) disk=$value ;;
  --vm-boot-timeout) boot_timeout=$value ;;
  --accel) accel=$value ;;
  --data-dir) resolve data_dir "$value" ;;
  --output) resolve output "$value" ;;
  --key) key_option=("--key=$value") ;;
  --signers) signers=$value ;;
  --plan) plan=$value ;;
  # Read with their values, which must not be taken for reproduce's folder.
  --runtime | --client-cpus | --server-cpus | --memory | --budget | --revision) arguments+=("$option=$value") ;;
  --data)
    arguments+=("--data=$value")
    if [[ $value == /* ]]; then inputs+=(file "$value"); else inputs+=(file "$(pwd -P)/$value"); fi
    ;;
  --programs)
    resolve value "$value"
    check_input programs "$value"
    arguments+=("--programs=$value")
    ;;
  --image | --engine | --url) check_input "${option#--}" / ;;
  --target)
    [[ $command != reproduce ]] || check_input target /
    command=${command:-run} arguments+=("$1")
    ;;
  --dry-run) dry_run=true ;;
  -h | --help)
    echo "$usage"
    exec "$dbassay" "${command:-run}" --help
    ;;
  -V | --version) exec "$dbassay" --version ;;
  -*) command=${command:-run} arguments+=("$1") ;;
  *)
    if [[ -z $command ]]; then
      command=$1
      case $command in
      run | versus | reproduce) ;;
      aggregate | bundle | check | clean | compare | completions | export | help | image | key | list | plan | \
        report | schema | verify) exec "$dbassay" "$@" ;;
      *) refuse 'the VM does not know that command; try run, versus or reproduce' ;;
      esac
    elif [[ $command == reproduce && -z $original && ${arguments[*]: -1} != --label ]]; then
      resolve original "$1"
      arguments+=("$original")
    else
      arguments+=("$1")
    fi
    ;;
  esac
  shift
done

if [[ -z $command ]]; then
  echo "$usage" >&2
  refuse 'nothing to run; try --cell doc/rf3 --profile smoke'
fi

expect --vm-cpus "$cpus" '[1-9][0-9]{0,2}' 'a number of CPUs'
expect --vm-memory "$memory" '[1-9][0-9]{0,6}[MG]' 'a size such as 4096M or 8G'
expect --vm-disk "$disk" '[1-9][0-9]{0,6}[MG]' 'a size such as 32G'
expect --vm-boot-timeout "$boot_timeout" '([1-9][0-9]{0,5})?' 'a number of seconds'
expect --accel "$accel" '(kvm|tcg)?' 'kvm or tcg'

if [[ ! -r /dev/kvm || ! -w /dev/kvm ]]; then
  [[ $accel != kvm ]] || refuse 'cannot open /dev/kvm; join its group, or use --accel tcg'
  accel=tcg
fi
accel=${accel:-kvm}
if [[ $accel == kvm ]]; then : "${boot_timeout:=60}"; else : "${boot_timeout:=300}"; fi

[[ -d $data_dir && -w $data_dir ]] || refuse "cannot write in '$data_dir'; choose a --data-dir"
# The guest would see a disk, and could not record that its flushes reach nothing.
[[ $(stat -f -c %T "$data_dir") != tmpfs ]] ||
  refuse "'$data_dir' is in memory; choose a --data-dir on a disk"

resolve folder .
results=${folder%/}/results
if [[ -n $output ]]; then
  [[ ! -e $output ]] || refuse "'$output' already exists; choose a new --output"
  results=${output%/*}
  arguments+=("--output=$output")
fi
shareable "$results"
for file in "$signers" "$plan"; do
  [[ -z $file || -f $file && -r $file ]] || refuse "cannot read '$file'"
done

if [[ $command == reproduce ]]; then
  [[ -d $original ]] || refuse 'reproduce needs the folder of a run'
  shareable "$original"
fi

# The guest gets copies of these files.
on_host=(${signers:+"--signers=$signers"} ${plan:+"--plan=$plan"})
if [[ $command != reproduce ]]; then
  # Only dbassay knows what its contenders and its --file name.
  mapfile -d '' inputs < <("$dbassay" "$command" "${on_host[@]}" --list-inputs "${arguments[@]}")
  wait $!
fi
for ((i = 0; i < ${#inputs[@]}; i += 2)); do check_input "${inputs[i]}" "${inputs[i + 1]}"; done
if $dry_run; then
  DBASSAY_VM=$guest exec "$dbassay" "$command" "${on_host[@]}" --dry-run "${arguments[@]}"
fi

key=$("$dbassay" key "${key_option[@]}")
mkdir -p "$results" || refuse "cannot create '$results'"
