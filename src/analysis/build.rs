//! Whether this is the build that made a run, and how to get that one.

use super::difference::differing;
use crate::image::Lock;
use crate::model::{BundleParts, Provenance};

/// A bundle's hash covers its images, and a binary's covers its locks.
pub fn build_differences(there: &Provenance, here: &Provenance) -> Vec<String> {
    let part = |of: &Provenance, pick: fn(BundleParts) -> Option<String>| {
        of.content_hashes.clone().and_then(pick)
    };
    let decisive = [
        differing("bundle", part(there, |p| Some(p.bundle)), part(here, |p| Some(p.bundle))),
        differing("runner", &there.binary_sha256, &here.binary_sha256),
        differing("VM", part(there, |p| p.vm), part(here, |p| p.vm)),
    ];
    let explaining = [
        differing("version", &there.version, &here.version),
        differing("profile", &there.build_profile, &here.build_profile),
        differing("SQLite only", there.sqlite_only, here.sqlite_only),
        differing("revision", &there.source.revision, &here.source.revision),
        differing("uncommitted changes", there.source.dirty, here.source.dirty),
        differing("package set", &there.package_set, &here.package_set),
        differing(
            "nixpkgs",
            there.nixpkgs.as_ref().map(|pin| &pin.revision),
            here.nixpkgs.as_ref().map(|pin| &pin.revision),
        ),
    ];
    if decisive.iter().all(Option::is_none) {
        return Vec::new();
    }
    decisive.into_iter().chain(explaining).flatten().collect()
}

/// The start of a command that runs the build from a clone of the project, or why there is none.
/// A revision of 40 hexadecimal digits is the only text that it takes from the run.
pub fn command_for(there: &Provenance) -> Result<String, &'static str> {
    let valid = |revision: &&String| {
        revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let revision =
        there.source.revision.as_ref().filter(valid).ok_or("the run records no valid revision")?;
    if there.source.dirty != Some(false) {
        return Err("the run was built from changes that were not committed");
    }
    let nix =
        if there.package_set.as_deref() == Some("offline") { "nix/offline/run" } else { "nix" };
    let run = match &there.store_paths {
        Some(BundleParts { bundle, vm, .. }) => {
            let alone = Lock::names()
                .chain(["qdrant"])
                .find(|name| bundle.ends_with(&format!("-bundle-{name}")));
            let package = match (vm, alone) {
                (Some(_), Some(image)) => format!("vm-{image}"),
                (Some(_), None) => "vm".into(),
                (None, Some(image)) => format!("bundle-{image}"),
                (None, None) => "bench".into(),
            };
            format!("{nix} run .#{package} --")
        }
        None => {
            let is_dist = there.build_profile.as_deref() == Some("dist");
            let profile = if is_dist { "--profile dist" } else { "--release" };
            let features = if there.sqlite_only { " --no-default-features" } else { "" };
            format!("cargo run {profile}{features} --locked --")
        }
    };
    Ok(format!("git checkout --detach {revision} && {run}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Source;

    fn built_from(revision: &str, dirty: bool) -> Provenance {
        let parts =
            BundleParts { bundle: "$(b)".into(), runner: "$(r)".into(), image: None, vm: None };
        Provenance {
            source: Source { revision: Some(revision.into()), dirty: Some(dirty), nar_hash: None },
            store_paths: Some(parts),
            package_set: Some("$(p)".into()),
            ..Provenance::default()
        }
    }

    #[test]
    fn the_command_takes_nothing_but_a_valid_revision() {
        let revision = "0123456789abcdef0123456789abcdef01234567";
        let expected = format!("git checkout --detach {revision} && nix run .#bench --");
        assert_eq!(command_for(&built_from(revision, false)), Ok(expected));
        assert!(command_for(&built_from(revision, true)).is_err());
        let mut small = built_from(revision, false);
        small.store_paths.as_mut().unwrap().bundle = "$(b)-bundle-postgres".into();
        assert!(command_for(&small).unwrap().ends_with("&& nix run .#bundle-postgres --"));
        for bad in ["main", "", "0123456789abcdef0123456789abcdef0123; ls"] {
            assert!(command_for(&built_from(bad, false)).is_err());
        }
    }
}
