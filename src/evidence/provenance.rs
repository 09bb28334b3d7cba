//! What is known of this build and of the job that runs it.

use std::env;
use std::path::Path;

use anyhow::Result;

use super::Bundle;
use crate::image::sha256_of_file;
use crate::model::{Ci, Provenance, Source};

/// Fails if this binary is not its bundle's runner.
pub fn provenance(bundle: Option<&Bundle>) -> Result<Provenance> {
    let profile = if cfg!(debug_assertions) { "debug" } else { env!("DBASSAY_PROFILE") };
    let mut provenance = Provenance {
        version: env!("CARGO_PKG_VERSION").into(),
        binary_sha256: sha256_of_file(Path::new("/proc/self/exe"))?,
        build_profile: Some(profile.into()),
        sqlite_only: !cfg!(feature = "servers"),
        source: Source {
            revision: option_env!("DBASSAY_REVISION").map(String::from),
            dirty: option_env!("DBASSAY_DIRTY").map(|dirty| dirty == "true"),
            nar_hash: None,
        },
        ci: ci(),
        ..Provenance::default()
    };
    if let Some(bundle) = bundle {
        bundle.vouch_for(&mut provenance)?;
    }
    Ok(provenance)
}

fn ci() -> Option<Ci> {
    let get = |name| env::var(format!("GITHUB_{name}")).ok();
    get("ACTIONS").filter(|actions| actions == "true")?;
    Some(Ci {
        repository: get("REPOSITORY")?,
        workflow: get("WORKFLOW")?,
        run: get("RUN_ID")?,
        attempt: get("RUN_ATTEMPT")?,
        job: get("JOB")?,
    })
}
