# shellcheck shell=bash disable=SC2154
# What takes many minutes: a second compilation, and servers under software emulation.

test_a_rebuild_is_bit_identical() {
  local package
  for package in runner image-postgres bundle-postgres guest vm-postgres; do
    built $package
    env -C "$root" "$offline" build --no-link --rebuild ".#$package"
  done
}

test_vm_runs_postgres_on_three_nodes() {
  env -C "$root" "$offline" run .#vm-postgres -- --accel tcg --output "$PWD/run" \
    --cell doc/rf3 --profile smoke --records 200 --operations 200 --repetitions 1 --case random-read,update
  qualified run
  "$(built bundle-postgres)/bin/dbassay" verify run
  grep -F "$(grep -oP 'linux-image-\K[^_]+' "$root/nix/vm/debian.lock")" run/postgres/doc-rf3/cell.json
}

test_vm_tests_the_flushes_of_postgres_for_a_user_without_root() {
  local vm
  vm=$(built vm-postgres)/bin/dbassay-vm
  chown -R nobody .
  setpriv --reuid nobody --regid nogroup --clear-groups "$vm" --accel tcg --data-dir . --output out/run \
    --cell doc --records 200 --operations 200 --repetitions 1 --case create
  qualified out/run
  same "$(jq -r .flush_control.outcome out/run/postgres/doc-rf1/cell.json)" passed
}

test_vm_reproduces_a_run_of_its_imported_copy() {
  local vm hash
  vm=$(built vm-postgres)/bin/dbassay-vm
  hash=$("$root/nix/export" "$(built vm-postgres)" file)
  elsewhere "$root/nix/import" file "$hash" link
  elsewhere link/bin/dbassay-vm --accel tcg "${small[@]}" --output first/run
  echo "publisher $(<first/run/signer.pub)" >signers
  refused 3 'not comparable' "$vm" --accel tcg reproduce first/run --signers signers --output second/run
  qualified second/run

  echo >>first/run/plan.json
  refused 1 plan.json "$vm" --accel tcg reproduce first/run
}

test_vm_reproduces_a_run_on_the_users_data() {
  local vm
  vm=$(built vm-postgres)/bin/dbassay-vm
  printf 'a,b\n1,x\n2,y\n' >records.csv
  "$vm" --accel tcg --data records.csv --target sqlite --profile smoke --repetitions 1 --clients 1 --output first/run
  refused 3 'identical in 1 of 1' "$vm" --accel tcg reproduce --data records.csv first/run --output second/run
}
