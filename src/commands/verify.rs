use std::path::PathBuf;

use clap::Args;

use super::{Exit, Failure, print};
use crate::evidence::{self, Signers, Verification};
use crate::report;

#[derive(Args)]
pub struct Arguments {
    /// The folder of a run; `verify` also takes that of a cohort
    pub dir: PathBuf,
    /// Accept only these keys; the format is ssh-keygen's
    #[arg(long, value_name = "ALLOWED_SIGNERS")]
    signers: Option<PathBuf>,
}

impl Arguments {
    fn signers(&self) -> Result<Option<Signers>, Failure> {
        self.signers.as_deref().map(Signers::read).transpose().map_err(Failure::BadInput)
    }

    /// Verifies the folder of one run and prints what was found.
    pub fn check(&self) -> Result<Verification, Failure> {
        let signers = self.signers()?;
        let found = evidence::verify(&self.dir, signers.as_ref()).map_err(Failure::BadInput)?;
        print(&report::verification(&found))?;
        Ok(found)
    }
}

pub fn verify(arguments: Arguments) -> Exit {
    let signers = arguments.signers()?;
    let found = evidence::open(&arguments.dir, signers.as_ref()).map_err(Failure::BadInput)?;
    print(&report::verification(&found))?;
    Ok(found.verified().is_none().into())
}
