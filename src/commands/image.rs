use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Subcommand;

use super::{Exit, Failure, print, print_json};
use crate::evidence::{Bundle, provenance};
use crate::image::{Cache, Image, Lock, read_recipe, solve};
use crate::plan::{is_toml, read_packages};
use crate::runtime::{Scratch, Signals, cache_folder};

#[derive(Subcommand)]
pub enum Command {
    /// Pin the packages of a target file or of images/NAME.toml, in a .lock beside it
    Lock {
        #[arg(value_name = "FILE.toml|NAME")]
        name: String,
        /// The folder of NAME.toml
        #[arg(long, value_name = "DIR", default_value = "images")]
        images: PathBuf,
    },
    /// Build an image from its lock and print its digest
    Build {
        name: String,
        /// Where the packages are, or are downloaded to [default: the cache]
        #[arg(long, value_name = "DIR", requires = "output")]
        downloads: Option<PathBuf>,
        /// A new folder for image.tar and image.json [default: the cache]
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Show the images, and the digests of those that are built
    List,
}

pub async fn image(command: Command) -> Exit {
    match command {
        Command::Lock { name, images } => {
            let is_target = is_toml(&name);
            let file = if is_target { name.into() } else { images.join(format!("{name}.toml")) };
            let packages = if is_target { read_packages(&file) } else { read_recipe(&file) };
            let packages = packages.map_err(Failure::BadInput)?;
            let mut lock = solve(&packages).await?;
            lock.packages.extend(packages.into_iter().filter(|_| is_target));
            let path = file.with_extension("lock");
            fs::write(&path, lock.text()?)?;
            print(&format!("wrote {}\n", path.display()))
        }
        Command::Build { name, downloads, output } => build(&name, downloads, output).await,
        Command::List => list(),
    }
}

async fn build(name: &str, downloads: Option<PathBuf>, output: Option<PathBuf>) -> Exit {
    let lock = Lock::named(name).map_err(Failure::BadInput)?;
    if let Some(output) = output.as_ref().filter(|output| output.exists()) {
        return Err(Failure::BadInput(anyhow!("{} exists already", output.display())));
    }
    let signals = Signals::listen()?;
    let mut cache = Cache::under(&cache_folder()?);
    cache.downloads = downloads.unwrap_or(cache.downloads);
    let work = Scratch::new(&cache_folder()?)?;
    let building = async {
        match &output {
            Some(output) => cache.build(&lock, work.path(), output).await,
            None => cache.image(&lock, work.path()).await,
        }
    };
    let built = signals.stop.run_until_cancelled(building).await;
    let removed = work.remove().await;
    if let Some(status) = signals.exit_status() {
        return Ok(status);
    }
    let image = built.context("the build was stopped")??;
    removed?;
    print(&format!("{}\n", image.digest))
}

pub async fn check_bundle() -> Exit {
    let bundle =
        Bundle::current()?.context("this program is not in a bundle; `nix build` makes one");
    let bundle = bundle.map_err(Failure::BadInput)?;
    let provenance = provenance(Some(&bundle))?;
    for name in bundle.image_names() {
        bundle.image(&Lock::named(name)?)?.archive().await?;
    }
    print_json(&provenance)
}

fn list() -> Exit {
    let bundle = Bundle::current()?;
    let cache = Cache::under(&cache_folder()?);
    for name in Lock::names() {
        let lock = Lock::named(name)?;
        let built = bundle.as_ref().map_or_else(
            || Image::open(&cache.folder_of(&lock), &lock),
            |bundle| bundle.image(&lock),
        );
        let state = match built {
            Ok(image) => format!("{}  {}", image.digest, image.folder.display()),
            Err(error) if bundle.is_none() && cache.folder_of(&lock).exists() => error.to_string(),
            Err(_) => "not built".into(),
        };
        print(&format!("{name}  {} packages  {state}\n", lock.files.len()))?;
    }
    Ok(0)
}
