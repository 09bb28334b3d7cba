# Each function takes only the arguments that dbassay uses, all of which nixpkgs takes too.
host:
let
  inherit (builtins) concatStringsSep;
  system = "x86_64-linux";
  binPath = packages: concatStringsSep ":" (map (package: "${package}/bin") packages);

  # A folder of links to the host's programs. A missing one fails only the builds that need it.
  tool =
    name: programs:
    derivation {
      name = "host-${name}";
      inherit system;
      builder = "/bin/sh";
      PATH = "/usr/bin";
      # A program's size and date are in here, so an upgrade rebuilds what it built.
      identity = builtins.toJSON programs;
      args = [
        "-ec"
        (concatStringsSep "\n" ([ "mkdir -p $out/bin" ] ++ map link programs))
      ];
    };
  link =
    { name, path, ... }:
    if path == "" then
      "echo 'The offline set needs ${name}: install it on this host.' >&2; exit 1"
    else
      "ln -s '${path}' $out/bin/${name}";
  tools = builtins.mapAttrs tool host.tools;

  # A subset of what nixpkgs' stdenvNoCC puts on PATH.
  standard = with tools; [
    bash
    coreutils
    findutils
    gnugrep
    gnused
    gnutar
    gzip
  ];
  runtimeShell = "${tools.bash}/bin/bash";

  runCommand =
    name:
    {
      nativeBuildInputs ? [ ],
      outputHash ? null,
      outputHashAlgo ? null,
      outputHashMode ? null,
      impureEnvVars ? [ ],
      meta ? { },
    }@arguments:
    script:
    derivation (
      removeAttrs arguments [ "meta" ]
      // {
        inherit name system script;
        passAsFile = [ "script" ];
        builder = runtimeShell;
        args = [
          "-c"
          "set -euo pipefail; shopt -s inherit_errexit nullglob; source $scriptPath"
        ];
        PATH = binPath (nativeBuildInputs ++ standard);
        # As in nixpkgs, a build trusts only the certificates that it names.
        SSL_CERT_FILE = "/no-cert-file.crt";
        NIX_SSL_CERT_FILE = "/no-cert-file.crt";
        SOURCE_DATE_EPOCH = 315532800;
      }
    )
    // {
      inherit meta;
    };

  cacert = runCommand "host-cacert" { } ''
    install -D -m 444 ${./ca-bundle.crt} $out/etc/ssl/certs/ca-bundle.crt
  '';

  fetchurl =
    {
      name,
      url,
      sha256,
    }:
    runCommand name
      {
        nativeBuildInputs = [ tools.curl ];
        outputHashAlgo = "sha256";
        outputHashMode = "flat";
        outputHash = sha256;
        impureEnvVars = [
          "http_proxy"
          "https_proxy"
          "no_proxy"
        ];
      }
      ''
        curl --fail --silent --show-error --location --retry 3 \
          --cacert ${cacert}/etc/ssl/certs/ca-bundle.crt --output $out \
          '${builtins.replaceStrings [ "mirror://debian/" ] [ host.debian ] url}'
      '';

  # `nix develop` keeps the caller's PATH behind this one.
  mkShell =
    { packages }:
    derivation {
      name = "nix-shell";
      inherit system;
      builder = runtimeShell;
      outputs = [ "out" ];
      args = [
        "-c"
        ": >$out"
      ];
      PATH = binPath (packages ++ [ tools.cc ] ++ standard);
    };
in
removeAttrs tools [ "cc" ]
// {
  inherit cacert fetchurl mkShell;
  inherit runCommand runtimeShell;
  rustPlatform.buildRustPackage = import ./rust.nix { inherit host tools runCommand; };
}
