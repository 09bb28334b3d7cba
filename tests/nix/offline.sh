# shellcheck shell=bash disable=SC2016,SC2154
# The offline set is no more forgiving than nixpkgs in its sandbox.

# probe EXPRESSION: builds it with the set's attributes in scope.
probe() {
  mkdir -p probe
  cat >probe/flake.nix <<END
{
  outputs = { self, nixpkgs }: {
    packages.x86_64-linux.default = with nixpkgs.legacyPackages.x86_64-linux; $1;
  };
}
END
  "$offline" build --no-link --print-build-logs "path:$PWD/probe"
}

test_a_tool_that_is_older_than_that_of_nixpkgs_is_refused() {
  enter_copy
  sed -i 's/shellcheck>=[0-9.]*/shellcheck>=99/' nix/offline/tools
  offline=$PWD/nix/offline/run
  cd ..
  refused 1 'needs shellcheck>=99' probe shellcheck
}

test_a_build_has_only_the_tools_that_it_declares() {
  probe 'runCommand "declared" { nativeBuildInputs = [ jq ]; } "jq -n 1 >$out"'
  refused 1 'jq: command not found' probe 'runCommand "undeclared" { } "jq -n 1 >$out"'
  refused 1 'cc: command not found' probe 'runCommand "compiler" { } "cc --version >$out"'
}

test_unknown_arguments_and_attributes_are_refused() {
  refused 1 "unexpected argument 'nativeInputs'" probe 'runCommand "a" { nativeInputs = [ ]; } ""'
  refused 1 "unexpected argument 'sha'" probe 'fetchurl { name = "a"; url = "a"; sha256 = ""; sha = ""; }'
  refused 1 "undefined variable 'hello'" probe hello
}

test_a_build_sees_neither_a_home_nor_the_checkout() {
  probe "runCommand \"blind\" { } ''[[ ! -e \$HOME && ! -e '$root/flake.nix' && ! -e '$PWD' ]]; touch \$out''"
}

test_only_a_download_with_the_right_hash_has_a_network() {
  serve
  date +%s%N >served/file
  local hash
  hash=$(sha256sum <served/file | cut -d ' ' -f 1)
  refused 1 'curl: (7)' \
    probe "runCommand \"a\" { nativeBuildInputs = [ curl ]; } \"curl -sS $server/file >\$out\""
  refused 1 'hash mismatch' \
    probe "fetchurl { name = \"a\"; url = \"$server/file\"; sha256 = \"$(tr 0-9a-f 1-9a-f0 <<<"$hash")\"; }"
  probe "fetchurl { name = \"a\"; url = \"$server/file\"; sha256 = \"$hash\"; }"
}

test_a_crate_with_another_hash_is_refused() {
  mkdir probe
  sed -E "s/^checksum = .*/checksum = \"$(printf %064d 0)\"/" "$root/Cargo.lock" >probe/Cargo.lock
  refused 1 'with the hash in Cargo.lock' probe \
    'rustPlatform.buildRustPackage { pname = "a"; version = "1"; src = ./.; cargoLock.lockFile = ./Cargo.lock; }'
}
