# rustPlatform.buildRustPackage, with crates from the host's Cargo cache.
{
  host,
  tools,
  runCommand,
}:
{
  pname,
  version,
  src,
  cargoLock,
  buildType ? "release",
  doCheck ? true,
  meta ? { },
}:
let
  crates =
    { lockFile }:
    builtins.filter (crate: crate ? source) (builtins.fromTOML (builtins.readFile lockFile)).package;
  unpack = crate: "unpack ${crate.name}-${crate.version} ${crate.checksum}";

  vendor = runCommand "cargo-vendor-dir" { } ''
    unpack() {
      for file in '${host.crates}'/*/"$1.crate"; do
        if [[ -f $file && $(sha256sum <"$file") == "$2  -" ]]; then
          tar -xf "$file" -C $out
          echo "{\"files\":{},\"package\":\"$2\"}" >"$out/$1/.cargo-checksum.json"
          return
        fi
      done
      echo "Cargo's cache has no $1 with the hash in Cargo.lock: run cargo fetch." >&2
      return 1
    }
    mkdir $out
    ${builtins.concatStringsSep "\n" (map unpack (crates cargoLock))}
  '';
in
runCommand "${pname}-${version}"
  {
    nativeBuildInputs = with tools; [
      cargo
      cc
      rustc
    ];
    inherit meta;
  }
  ''
    # Copied, as nixpkgs does, so that the binary's panic messages name no store path.
    cp -r --no-preserve=mode ${vendor} vendor
    cp -r --no-preserve=mode ${src} source
    export CARGO_HOME=$PWD/cargo
    mkdir cargo
    cat >cargo/config.toml <<END
    source.crates-io.replace-with = "vendored"
    source.vendored.directory = "$PWD/vendor"
    END

    cd source
    cargo build --profile ${buildType} --frozen
    ${if doCheck then "cargo test --profile ${buildType} --frozen" else ""}
    find target/${buildType} -maxdepth 1 -type f -executable -exec install -D -t $out/bin {} +
  ''
