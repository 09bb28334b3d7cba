# The guest's kernel, initrd and root image, unpacked from the packages in debian.lock.
{ pkgs }:
let
  download =
    { path, sha256 }:
    pkgs.fetchurl {
      name = builtins.replaceStrings [ "~" ] [ "-" ] (baseNameOf path);
      url = "mirror://debian/${path}";
      inherit sha256;
    };
  packages = map download (builtins.fromTOML (builtins.readFile ./debian.lock)).files;

  # In the order of loading: each after those that it needs.
  modules = toString [
    "virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci"
    "virtio_blk virtio_console qemu_fw_cfg"
    "netfs fscache 9pnet 9pnet_virtio 9p"
    "crc16 crc32c_generic mbcache jbd2 ext4 loop squashfs overlay"
    "llc stp bridge veth"
  ];
in
pkgs.runCommand "dbassay-guest"
  {
    nativeBuildInputs = with pkgs; [
      cpio
      dpkg
      jq
      (pkgs.squashfs-tools or squashfsTools) # nixpkgs is renaming it
    ];
  }
  ''
    mkdir -p "$out" root initrd/{bin,modules}
    for package in ${toString packages}; do
      dpkg-deb --fsys-tarfile "$package" | tar -x --no-same-owner --no-same-permissions -C root
    done
    cp root/boot/vmlinuz-* "$out/kernel"

    for module in ${modules}; do
      cp "$(find root/lib/modules -name "$module.ko")" initrd/modules
      echo "$module.ko" >>initrd/modules/order
    done
    cp root/bin/busybox initrd/bin
    install -m 755 ${./guest/initrd.sh} initrd/init
    find initrd -exec touch -d @0 {} +
    (cd initrd && find . | LC_ALL=C sort | cpio --quiet -o -H newc -R 0:0 --reproducible) >"$out/initrd"

    rm -r root/{boot,lib/modules,usr/share,usr/bin/docker,usr/bin/ctr}
    install -m 755 ${./guest/init.sh} root/sbin/init
    install -m 755 ${./guest/job.sh} root/sbin/job
    # mksquashfs takes every time from SOURCE_DATE_EPOCH. Before 4.7.6, version 4.7 has races in its
    # search for duplicates and holes.
    mksquashfs root "$out/root.img" -quiet -no-progress -all-root -no-xattrs -comp lz4 \
      -no-duplicates -no-sparse

    cd "$out"
    sha256sum kernel initrd root.img |
      jq -Rn '{format: 1, sha256: ([inputs / "  " | {(.[1]): .[0]}] | add)}' >manifest.json
  ''
