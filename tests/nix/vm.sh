# shellcheck shell=bash disable=SC2154
# The VM, under software emulation so that the result does not depend on the host's KVM.

vm=("$(built vm-postgres)/bin/dbassay-vm" --accel tcg --data-dir "$PWD")

nothing_is_left() {
  [[ -z $(compgen -G 'dbassay-vm.*') ]]
  refused 1 0 pgrep -cf -- "$PWD/dbassay-vm"
}

test_vm_runs_sqlite_for_a_user_without_root() {
  local label=$'a "b\' $c, \\d' folder=$'it\'s a,\nfolder' guest kernel
  mkdir "$folder"
  chown -R nobody .
  strace -f --seccomp-bpf -e trace=fdatasync -o flushes \
    setpriv --reuid nobody --regid nogroup --clear-groups env -C "$folder" GITHUB_ACTIONS=true \
    GITHUB_REPOSITORY=a/b GITHUB_WORKFLOW=$'two\nlines' GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT=1 GITHUB_JOB=job \
    "${vm[@]}" --vm-cpus 3 --vm-memory 1G "${small[@]}" --flush-control on --label "$label" >stdout 2>stderr ||
    { cat stdout stderr && false; }
  mv "$folder"/results/* run
  nothing_is_left

  qualified run
  "${vm[0]}" verify run
  "${vm[@]}" reproduce --label word --runtime docker run --dry-run
  same "$(find run ! -user nobody)" ''
  grep random-read stdout
  grep phase=measure stderr
  same "$(jq -r .flush_control.outcome run/sqlite/doc-rf1/cell.json)" passed
  same "$(jq -r .label run/plan.json)" "$label"
  cases run | jq -e 'all(.provenance.ci.workflow == "two\nlines")'

  guest=$(built guest)
  kernel=$(grep -oP 'linux-image-\K[^_]+' "$root/nix/vm/debian.lock")
  same "$(cases run | jq -r 'map(.provenance.store_paths.vm) | unique[]')" "$guest"
  same "$(jq -r '.machine | "\(.kernel) \(.logical_cpus) \(.emulated)"' run/sqlite/doc-rf1/cell.json)" \
    "$kernel 3 true"
  (cd "$guest" && jq -r '.sha256 | to_entries[] | "\(.value)  \(.key)"' manifest.json | sha256sum --check)

  # SQLite flushes at every commit, and each must reach the host's disk.
  (($(grep -c fdatasync flushes) >= 200))

  # The user's key signed the run, and was copied neither to the store nor to their folders.
  same "$(ssh-keygen -yf config/dbassay/key | cut -d ' ' -f 2)" "$(cut -d ' ' -f 2 run/signer.pub)"
  same "$(grep -rlF -- "$(sed -n 5p config/dbassay/key)" /nix/store .)" ./config/dbassay/key
}

test_vm_is_handed_the_users_own_files() {
  mkdir work
  printf 'recordcount=20\noperationcount=10\n' >'my load'
  printf 'a,b\n1,x\n2,y\n' >records.csv
  printf '%s\n' 'data = "../records.csv"' 'records = 6' '[[operation]]' 'do = "find"' 'field = "a"' >work/own.toml
  "${vm[@]}" --target sqlite --profile smoke --repetitions 1 --clients 1 --workload 'my load',work/own.toml --output run
  same "$(cases run | jq -r '.[] | "\(.case) \(.parameters.records) \(.status)"' | sort)" \
    $'my-load 20 qualified\nown 6 qualified'
}

test_vm_runs_versus_from_a_file_outside_its_shared_folder() {
  mkdir ci out
  printf 'recordcount=20\nreadproportion=1\nupdateproportion=0\n' >'my load'
  printf '%s\n' "contenders = ['sqlite', 'sqlite --name again']" "workload = '../my load'" \
    'operations = 10' 'clients = 1' 'repetitions = 1' 'threshold = 0' >ci/versus.toml
  refused 3 'Cannot tell' "${vm[@]}" versus --file ci/versus.toml --json --output out/run
  same "$(cases out/run | jq -r '.[] | "\(.target) \(.case) \(.status)"' | sort)" \
    $'again my-load qualified\nsqlite my-load qualified'
  same "$(jq -r .machine.emulated out/run/again/ycsb-rf1/cell.json)" true
}

test_vm_saves_cancelled_evidence_on_ctrl_c() {
  # With job control the launcher leads a process group, which is what a terminal signals.
  set -m
  sqlite_plan >plan.toml
  env --default-signal=INT "${vm[@]}" --plan plan.toml --job sqlite-rf1 --output run &
  local launcher=$! status=0
  eventually 300 grep -qsE "phase=(load|warmup|measure)" run/progress
  kill -INT -- -$launcher
  wait $launcher || status=$?
  same $status 130
  cases run | jq -e 'any(.status == "cancelled")'
  [[ -f run/manifest.json.sig ]]
  same "$(jq -r .job.name run/plan.json)" sqlite-rf1
  nothing_is_left
}

test_vm_stops_at_once_on_a_signal_during_the_boot() {
  "${vm[@]}" "${small[@]}" --output run 2>stderr &
  local launcher=$! status=0
  eventually 30 grep -q Booting stderr
  kill -TERM $launcher
  SECONDS=0
  wait $launcher || status=$?
  same $status 143
  ((SECONDS < 5))
  nothing_is_left
}

test_vm_dies_with_its_launcher() {
  "${vm[@]}" "${small[@]}" &
  local launcher=$!
  eventually 30 pgrep -f -- "^qemu.*$PWD/dbassay-vm"
  kill -KILL $launcher
  eventually 5 refused 1 0 pgrep -cf -- "$PWD/dbassay-vm"
}

test_vm_reports_a_boot_that_fails() {
  refused 1 'did not boot within 1 s' "${vm[@]}" "${small[@]}" --vm-boot-timeout 1
  refused 1 'stopped before the run ended' "${vm[@]}" "${small[@]}" --vm-cpus 999
  nothing_is_left
}

test_vm_refuses_bad_input_before_booting() {
  bad() {
    refused 2 "$1" "${vm[@]}" "${@:2}" >said
    refused 1 0 grep -c Booting said
  }
  bad 'nothing to run'
  bad "not 'many'" "${small[@]}" --vm-cpus many
  bad "not '1G,slots=1'" "${small[@]}" --vm-memory=1G,slots=1
  bad "not '0G'" "${small[@]}" --vm-disk 0G
  bad "not 'xen'" "${small[@]}" --accel xen
  bad 'needs a value' "${small[@]}" --output
  bad 'already exists' "${small[@]}" --output .
  bad 'cannot share' "${small[@]}" --output /usr/run
  bad 'is in memory' "${small[@]}" --data-dir /dev/shm
  bad 'cannot write' "${small[@]}" --data-dir missing
  bad "cannot read 'missing'" --plan missing --job sqlite-rf1
  bad 'has no network' --cell doc/rf1 --url postgres://127.0.0.1:1/none
  bad 'cannot run a target file' --cell doc/rf1 --target "$root/examples/etcd/target.toml"
  bad 'cannot run a target file' reproduce . --target "$root/examples/etcd/target.toml"
  bad 'takes no --engine' --cell doc/rf1 --engine unix:///none
  bad 'in the Nix store' --cell doc/rf1 --programs .
  bad 'cannot read missing' --cell sql/rf1 --script missing
  bad 'does not know that command' race sqlite sqlite
  bad 'has no network' versus postgres postgres://bench@127.0.0.1:1/none
  bad 'takes no --image' versus postgres 'postgres --image other'
  touch postgres
  bad 'in the Nix store' versus postgres 'postgres --programs .'
  echo 'SELECT 1' >one.sql
  bad 'cannot read missing' versus postgres 'postgres --setup missing' --script one.sql
  bad 'redirect' versus sqlite sqlite --markdown comment.md
  bad 'doc/rf' --cell doc/rf2
  bad 'needs the folder of a run' reproduce missing
  nothing_is_left
}
