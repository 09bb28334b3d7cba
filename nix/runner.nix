# The dbassay binary, from only the files that the compiler reads.
{ pkgs }:
let
  inherit (builtins.fromTOML (builtins.readFile ../Cargo.toml)) package;

  inputs = [
    "Cargo.lock"
    "Cargo.toml"
    "build.rs"
    "images"
    "src"
  ];
  isInput = path: dirOf path != toString ../. || builtins.elem (baseNameOf path) inputs;
in
pkgs.rustPlatform.buildRustPackage {
  pname = package.name;
  inherit (package) version;

  src = builtins.path {
    name = "dbassay-source";
    path = ../.;
    filter = path: _type: isInput path;
  };
  cargoLock.lockFile = ../Cargo.lock;
  buildType = "dist";

  # The tests take minutes and read docs/, which would then rebuild the runner.
  doCheck = false;

  meta = {
    inherit (package) description;
    mainProgram = "dbassay";
  };
}
