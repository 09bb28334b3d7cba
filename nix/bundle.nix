# The runner, some images, and the manifest that ties them to their hashes and source.
{
  pkgs,
  runner,
  identity,
}:
# `programs` are the stock servers that no image has, by database.
name: images: programs:
let
  describe = image: ''
    jq '{"${image}": {path: "${images.${image}}", sha256: .archive_sha256, digest}}' \
      ${images.${image}}/image.json >>images
  '';
in
pkgs.runCommand "dbassay-${name}"
  {
    nativeBuildInputs = [ pkgs.jq ];
    meta.mainProgram = "dbassay";
  }
  ''
    mkdir -p "$out/bin"

    touch images
    ${builtins.concatStringsSep "" (map describe (builtins.attrNames images))}
    jq --slurp --argjson identity '${builtins.toJSON identity}' \
      --argjson programs '${builtins.toJSON programs}' \
      --arg path "$out" --arg sha256 "$(sha256sum ${runner}/bin/dbassay | cut -d ' ' -f 1)" \
      '{format: 1, $path, runner: {path: "${runner}", $sha256}, images: (add // {}), $programs} + $identity' \
      images >"$out/manifest.json"

    # /bin/sh is the one shell that every host and the VM's guest have.
    cat >"$out/bin/dbassay" <<END
    #!/bin/sh
    export DBASSAY_BUNDLE=$out
    exec ${runner}/bin/dbassay "\$@"
    END
    chmod +x "$out/bin/dbassay"
  ''
