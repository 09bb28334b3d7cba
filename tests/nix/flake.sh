# shellcheck shell=bash disable=SC2016,SC2154
# What the flake makes of changes to a checkout. None of these compiles the runner.

derivation() {
  nix/offline/run eval --raw ".#$1.drvPath"
}

# Replaces the runner with one that builds at once, and the images with none.
without_runner() {
  echo '{ pkgs }: pkgs.runCommand "runner" { } "install -D /dev/null $out/bin/dbassay"' >nix/runner.nix
  rm images/*.lock
  touch images/none
}

# lock NAME SHA256
lock() {
  printf '[[files]]\npath = "noarch/%s-1-0.conda"\nsha256 = "%s"\n' "$1" "$2" >"images/$1.lock"
}

test_editing_docs_does_not_rebuild_the_runner() {
  enter_copy
  local before
  before=$(derivation runner)
  echo edit | tee -a README.md docs/nix.md >>tests/nix/run
  commit
  same "$(derivation runner)" "$before"
  echo '// edit' >>src/main.rs
  [[ $(derivation runner) != "$before" ]]
}

test_a_new_lock_is_a_package_that_other_bundles_leave_out() {
  enter_copy
  refused 1 'does not provide attribute' derivation image-other
  lock other "$(printf %064d 1)"
  commit
  local image
  image=$(derivation image-other)
  nix-store --query --requisites "$(derivation bundle)" >all
  nix-store --query --requisites "$(derivation bundle-postgres)" >postgres
  same "$(grep -cF "$image" all)" 1
  refused 1 0 grep -cF "$image" postgres
}

test_only_the_bundle_of_qdrant_has_that_package() {
  enter_copy
  without_runner
  sed -i '$i qdrant = runCommand "qdrant" { } "install -D /dev/null $out/bin/qdrant";' nix/offline/packages.nix
  commit
  nix/offline/run build .#bundle-qdrant --out-link ../with
  nix/offline/run build .#bundle --out-link ../without
  [[ -f $(jq -r .programs.qdrant ../with/manifest.json)/bin/qdrant ]]
  nix-store --query --requisites ../with | grep -- '[a-z0-9]\{32\}-qdrant$'
  same "$(jq -c .programs ../without/manifest.json)" '{}'
}

test_an_image_download_with_another_hash_is_refused() {
  serve
  mkdir -p served/conda-forge/noarch
  echo altered >served/conda-forge/noarch/other-1-0.conda
  enter_copy
  without_runner
  lock other "$(printf %064d 1)"
  commit
  MAMBA_CHANNEL_ALIAS=$server refused 1 'hash mismatch' nix/offline/run build --no-link .#image-other
}

test_an_image_download_without_a_mirror_uses_the_default_channel() {
  enter_copy
  local path
  path=$(grep -m 1 '^path = ' images/postgres.lock)
  without_runner
  # With a wrong hash the store never has the file, and the refusal shows that it was fetched.
  printf '[[files]]\n%s\nsha256 = "%064d"\n' "$path" 1 >images/other.lock
  commit
  MAMBA_CHANNEL_ALIAS='' refused 1 'hash mismatch' nix/offline/run build --no-link .#image-other
}

test_the_manifest_names_the_commit_and_the_package_set() {
  enter_copy
  without_runner
  commit
  recorded() {
    "$1" build .#bundle --out-link ../result
    jq -r '"\(.source.revision) \(.source.dirty) \(.package_set) \(.nixpkgs.revision)"' ../result/manifest.json
  }
  local pin
  pin=$(jq -r .nodes.nixpkgs.locked.rev flake.lock)
  same "$(recorded nix/offline/run)" "$(git rev-parse HEAD) false offline $pin"
  echo edit >>docs/nix.md
  same "$(recorded nix/offline/run)" "$(git rev-parse HEAD) true offline $pin"
  # Another checkout's script must not lend its own commit.
  local foreign
  foreign=$(recorded "$offline")
  [[ $foreign == null* || $foreign == "$(git rev-parse HEAD) true"* ]]
}

test_the_development_shell_has_the_toolchain() {
  cd "$root" || return
  "$offline" develop --command sh -c 'command -v cargo && cargo clippy --version && cargo fmt --version' >"$OLDPWD/said"
  grep '^/nix/store/.*/cargo$' "$OLDPWD/said"
}
