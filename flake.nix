{
  description = "A reproducible database benchmark: real servers, checked answers, signed results";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      system = "x86_64-linux";
      pkgs = nixpkgs.legacyPackages.${system};

      identity = import ./nix/identity.nix { inherit self nixpkgs; };
      runner = import ./nix/runner.nix { inherit pkgs; };
      images = import ./nix/images.nix { inherit pkgs runner; };
      bundleOf = import ./nix/bundle.nix { inherit pkgs runner identity; };
      bundle = bundleOf "bundle" images { };
      guest = import ./nix/vm/guest.nix { inherit pkgs; };
      vmOf = bundle: import ./nix/vm { inherit pkgs bundle guest; };
      vm = vmOf bundle;

      perImage = builtins.foldl' (
        packages: name:
        let
          alone = bundleOf "bundle-${name}" { ${name} = images.${name}; } { };
        in
        packages
        // {
          "image-${name}" = images.${name};
          "bundle-${name}" = alone;
          "vm-${name}" = vmOf alone;
        }
      ) { } (builtins.attrNames images);

      # No lock pins Qdrant. The offline set does not have it either.
      withQdrant = {
        bundle-qdrant = bundleOf "bundle-qdrant" images { inherit (pkgs) qdrant; };
      };

      app = program: description: {
        type = "app";
        inherit program;
        meta = { inherit description; };
      };
    in
    {
      packages.${system} =
        perImage
        // (if pkgs ? qdrant then withQdrant else { })
        // {
          default = bundle;
          inherit runner bundle;
          inherit guest vm;
        };

      apps.${system} = {
        bench = app "${bundle}/bin/dbassay" "The bundle on this host";
        vm = app "${vm}/bin/dbassay-vm" "The bundle in the pinned VM";
      };

      checks.${system} = import ./nix/checks.nix {
        inherit pkgs;
        bundle = bundleOf "bundle-bare" { } { };
      };

      devShells.${system}.default = pkgs.mkShell {
        packages = with pkgs; [
          cargo
          clippy
          micromamba
          rustc
          rustfmt
          shellcheck
        ];
      };

      formatter.${system} = pkgs.nixfmt-tree;
    };
}
