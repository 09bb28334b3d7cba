use std::path::PathBuf;

use clap::Args;

use super::launch::check_new;
use super::verify::{AllowedSigners, open};
use super::{Exit, Failure, print, quoted};
use crate::evidence::Key;
use crate::model::one_line;
use crate::report::StaticSite;

#[derive(Args)]
pub struct Arguments {
    /// Runs, cohorts, and earlier sites for the evidence in them
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<PathBuf>,
    /// The site's folder, which must not exist
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    signers: AllowedSigners,
    /// An OpenSSH Ed25519 key to sign the site with [default: one made on first use]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

pub fn report(Arguments { dirs, output, signers, key }: Arguments) -> Exit {
    check_new(&output).map_err(Failure::BadInput)?;
    let folders = open(&dirs, &signers)?;
    let site = StaticSite::new(&folders).map_err(Failure::BadInput)?;
    let headline = one_line(&site.headline);
    site.write(&output, Key::open(key.as_deref()).map_err(Failure::BadInput)?)?;
    print(&format!("{headline}.\nOpen {}\n", quoted(&output.join("index.html"))))
}
