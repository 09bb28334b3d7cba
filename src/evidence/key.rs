//! OpenSSH Ed25519 signatures, as `ssh-keygen -Y` makes and checks them.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

use super::disk::{flush, flush_name, make_folders, read_small};
use crate::runtime::random_hex;

pub const NAMESPACE: &str = "dbassay";

pub struct Key {
    pub path: PathBuf,
    private: PrivateKey,
}

impl Key {
    /// The given key, or else the user's own, which is made on first use.
    pub fn open(given: Option<&Path>) -> Result<Key> {
        let path = match given {
            Some(path) => path.to_owned(),
            None => own_key().context("cannot make a signing key; give one with --key")?,
        };
        let read = || {
            let text = read_small(&path)?;
            // A key that was pasted into a CI secret often gains spaces.
            let text = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
            let private = PrivateKey::from_openssh(text.trim())
                .context("it is not an OpenSSH private key")?;
            ensure!(private.algorithm() == Algorithm::Ed25519, "it is not an Ed25519 key");
            ensure!(!private.is_encrypted(), "it has a passphrase");
            Ok(private)
        };
        let private = read().with_context(|| {
            format!(
                "cannot sign with {} (`ssh-keygen -t ed25519 -N ''` makes a usable key)",
                path.display()
            )
        })?;
        Ok(Key { path, private })
    }

    /// Without its comment, which often names a person and a machine.
    pub fn public(&self) -> PublicKey {
        self.private.public_key().key_data().clone().into()
    }

    pub fn sign(&self, bytes: &[u8]) -> Result<String> {
        Ok(self.private.sign(NAMESPACE, HashAlg::Sha512, bytes)?.to_pem(LineEnding::LF)?)
    }
}

pub fn is_signed_by(signer: &PublicKey, bytes: &[u8], signature: &[u8]) -> bool {
    SshSig::from_pem(signature).is_ok_and(|parsed| {
        // The parser forgives some changed bytes, and nothing else covers the manifest's signature.
        let exact = parsed.to_pem(LineEnding::LF).is_ok_and(|text| text.as_bytes() == signature);
        exact
            && parsed.version() == SshSig::VERSION
            && signer.verify(NAMESPACE, bytes, &parsed).is_ok()
    })
}

fn own_key() -> Result<PathBuf> {
    let set = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = set.or_else(|| Some(env::home_dir()?.join(".config")));
    let folder = folder.context("there is no home folder")?.join("dbassay");
    let path = folder.join("key");
    if path.exists() {
        return Ok(path);
    }
    let mut seed = [0; 32];
    hex::decode_to_slice(random_hex::<32>(), &mut seed)?;
    let private = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
    make_folders(&folder)?;
    // A temporary file has mode 0600 from the start.
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(private.to_openssh(LineEnding::LF)?.as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(&path) {
        Ok(_) => {
            let public = folder.join("key.pub");
            fs::write(&public, private.public_key().to_openssh()? + "\n")?;
            flush(&public).and_then(|()| flush_name(&path))?;
            tracing::info!("made a signing key: {}", path.display());
        }
        // Another run was first.
        Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => {}
        Err(refused) => return Err(refused.error.into()),
    }
    Ok(path)
}
