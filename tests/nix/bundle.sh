# shellcheck shell=bash disable=SC2016,SC2154
# The real bundle: built, run on this host, exported and imported. Only the tests of the default
# bundle need every image.

test_the_bundle_builds() {
  "$(built bundle)/bin/dbassay" bundle
}

test_flake_check_passes() {
  env -C "$root" "$offline" flake check
}

test_postgres_qualifies_on_three_nodes() {
  env -C "$root" "$offline" run .#bench -- --cell doc/rf3 --profile smoke --output "$PWD/run"
  qualified run
  local bundle
  bundle=$(built bundle)
  "$bundle/bin/dbassay" verify run
  same "$(cases run | jq -r 'map(.provenance | "\(.store_paths.bundle) \(.image_digest)") | unique[]')" \
    "$bundle $(jq -r .images.postgres.digest "$bundle/manifest.json")"
}

test_versus_runs_two_pinned_versions_from_the_bundle() {
  env -C "$root" "$offline" run .#bench -- versus postgres@17 postgres --case random-read --records 100 \
    --operations 100 --repetitions 1 --output "$PWD/run"
  local bundle
  bundle=$(built bundle)
  same "$(jq -r .provenance.image_digest run/postgres@17/doc-rf1/cell.json)" \
    "$(jq -r '.images."postgres-17".digest' "$bundle/manifest.json")"
}

test_reproduce_knows_the_bundle_that_made_a_run() {
  # Commits in a copy make other bundles of the same runner and images.
  enter_copy
  local bench=(nix/offline/run run .#bench --) revision
  revision=$(git rev-parse HEAD)
  "${bench[@]}" "${small[@]}" --output ../first
  refused 3 'Verdict: not comparable' "${bench[@]}" reproduce ../first --output ../second | tee ../said
  grep -E 'digests are identical in ([1-9][0-9]*) of \1 cases' ../said
  readback() { cases "$1" | jq -e 'map(.repetitions[].readback.actual_digest) | select(all)'; }
  same "$(readback ../second)" "$(readback ../first)"

  echo edit >>docs/nix.md
  commit
  refused 2 'this is not the build' "${bench[@]}" reproduce ../first | tee ../said
  grep -F "git checkout --detach $revision && nix/offline/run run .#bench -- reproduce" ../said

  git checkout --detach "$revision"
  "${bench[@]}" reproduce ../first --dry-run
  echo >>../first/plan.json
  refused 1 plan.json "${bench[@]}" reproduce ../first
}

test_the_image_is_the_one_built_without_nix() {
  same "$("$(built runner)/bin/dbassay" image build postgres)" \
    "$(jq -r .digest "$(built image-postgres)/image.json")"
}

test_an_export_runs_from_an_empty_store() {
  local bundle hash
  bundle=$(built bundle-postgres)
  hash=$("$root/nix/export" "$bundle" file)

  cp file altered
  printf altered | dd of=altered bs=1 seek=100000 conv=notrunc
  refused 1 'is not the file that was exported' elsewhere "$root/nix/import" altered "$hash" link
  [[ ! -e nix/store && ! -L link ]]

  elsewhere "$root/nix/import" file "$hash" link
  same "$(readlink link)" "$bundle"
  elsewhere link/bin/dbassay "${small[@]}" --output run
  qualified run

  refused 2 'already exists' "$root/nix/export" "$bundle" file
  refused 2 'already exists' "$root/nix/import" file "$hash" link
  refused 2 'neither a bundle nor the VM' "$root/nix/export" "$(built runner)" other
}

test_a_job_takes_some_parts_of_a_bundle_and_keeps_its_identity() {
  local bundle hash
  bundle=$(built bundle-postgres)
  hash=$("$root/nix/split" "$bundle" parts)
  refused 2 'already exists' "$root/nix/split" "$bundle" parts
  refused 2 'is not a bundle' "$root/nix/split" "$(built runner)" other

  mv parts/image-postgres.nar.gz .
  echo altered >parts/image-postgres.nar.gz
  refused 1 "image-postgres.nar.gz' is not the file" elsewhere "$root/nix/join" parts "$hash" some
  refused 1 "SHA256SUMS' is not the file" elsewhere "$root/nix/join" parts "$(printf %064d 0)" some
  [[ ! -e nix/store && ! -e some ]]

  rm parts/image-postgres.nar.gz
  elsewhere "$root/nix/join" parts "$hash" some
  refused 2 'lacks the postgres image' elsewhere some/bin/dbassay --cell doc/rf1 --dry-run
  elsewhere some/bin/dbassay "${small[@]}" --output run
  qualified run
  same "$(jq .provenance run/plan.json)" "$("$bundle/bin/dbassay" bundle | jq .)"

  mv image-postgres.nar.gz parts
  elsewhere "$root/nix/join" parts "$hash" all
  elsewhere all/bin/dbassay bundle
  refused 2 'already exists' "$root/nix/join" parts "$hash" all
  rm parts/runner.nar.gz
  refused 2 'only images may be left out' "$root/nix/join" parts "$hash" none
}
