//! The handshake, and the login by SCRAM (RFC 5802) or by the client's certificate.

use std::num::NonZero;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::raw::cstr;
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocument, RawDocumentBuf, rawdoc};
use md5::{Digest, Md5};
use ring::{digest, hmac, pbkdf2};

use super::wire::Wire;
use crate::database::conventions::CodedError;
use crate::runtime::random_hex;

pub const SHA_256: &str = "SCRAM-SHA-256";
pub const SHA_1: &str = "SCRAM-SHA-1";
pub const X509: &str = "MONGODB-X509";
/// Fewer would give the password away, and with more a server could keep the client busy.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=10_000_000;

#[derive(Default)]
pub struct Login {
    /// With a certificate it may be empty.
    pub user: String,
    pub password: String,
    /// The database that has the user.
    pub source: String,
    /// Without one, the best that the user has.
    pub mechanism: Option<String>,
    /// The salted password, and what it was made for. That is slow by design.
    pub salted: Mutex<Option<(String, Vec<u8>)>>,
}

/// The server then lists the connection with `|mark` after its driver's name.
pub async fn introduce(wire: &mut Wire, mark: &str, login: Option<&Login>) -> Result<()> {
    let client = rawdoc! {
        "application": { "name": "dbassay" },
        "driver": { "name": format!("dbassay|{mark}"), "version": env!("CARGO_PKG_VERSION") },
        "os": { "type": "Linux" },
    };
    let mut hello = rawdoc! { "hello": 1, "client": client };
    if let Some(Login { user, source, mechanism: None, .. }) = login {
        hello.append(cstr!("saslSupportedMechs"), format!("{source}.{user}"));
    }
    let hello = wire.run("admin", hello).await?;
    // An arbiter has no users.
    let Some(login) = login.filter(|_| !hello.get_bool("arbiterOnly").unwrap_or(false)) else {
        return Ok(());
    };
    let offered = hello.get_array("saslSupportedMechs").into_iter().flatten().flatten();
    let has_only_old = offered
        .filter_map(|name| name.as_str())
        .filter(|name| name.starts_with("SCRAM"))
        .eq([SHA_1]);
    let done =
        match login.mechanism.as_deref().unwrap_or(if has_only_old { SHA_1 } else { SHA_256 }) {
            X509 => login.by_certificate(wire).await,
            mechanism => login.by_password(wire, mechanism).await,
        };
    done.map_err(|error| match error.downcast_ref::<CodedError>() {
        Some(failure) if failure.code.starts_with("I/O") => error,
        _ => CodedError { code: "authentication failed".into(), text: format!("{error:#}") }.into(),
    })
}

fn binary(text: &str) -> Binary {
    Binary { subtype: BinarySubtype::Generic, bytes: text.into() }
}

fn payload(reply: &RawDocument) -> Result<&str> {
    Ok(str::from_utf8(reply.get_binary("payload")?.bytes)?)
}

/// From a message such as `r=…,s=…,i=…`.
fn attribute<'a>(message: &'a str, name: &str) -> Result<&'a str> {
    let found = message.split(',').find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
    found.with_context(|| format!("the server's message has no {name}"))
}

impl Login {
    pub fn new(user: &str, source: &str, password: &str) -> Login {
        Login {
            user: user.into(),
            source: source.into(),
            password: password.into(),
            ..Login::default()
        }
    }

    async fn by_certificate(&self, wire: &mut Wire) -> Result<()> {
        let mut command = rawdoc! { "authenticate": 1, "mechanism": X509 };
        if !self.user.is_empty() {
            command.append(cstr!("user"), self.user.as_str());
        }
        wire.run("$external", command).await.map(drop)
    }

    async fn by_password(&self, wire: &mut Wire, mechanism: &str) -> Result<()> {
        let nonce = random_hex::<24>();
        let first = format!("n={},r={nonce}", self.user.replace('=', "=3D").replace(',', "=2C"));
        let start = rawdoc! {
            "saslStart": 1,
            "mechanism": mechanism,
            "payload": binary(&format!("n,,{first}")),
            "options": { "skipEmptyExchange": true },
        };
        let reply = wire.run(&self.source, start).await?;
        let (last, signature) = self.prove(mechanism, &nonce, &first, payload(&reply)?)?;
        let id = reply.get_i32("conversationId")?;
        let go_on = |text: &str| -> RawDocumentBuf {
            rawdoc! { "saslContinue": 1, "conversationId": id, "payload": binary(text) }
        };
        let reply = wire.run(&self.source, go_on(&last)).await?;
        ensure!(
            attribute(payload(&reply)?, "v")? == signature,
            "the server does not know the password"
        );
        ensure!(reply.get_bool("done")?, "the server did not end the login");
        Ok(())
    }

    /// Our last message, and the signature with which the server must answer it.
    fn prove(
        &self,
        mechanism: &str,
        nonce: &str,
        first: &str,
        challenge: &str,
    ) -> Result<(String, String)> {
        let nonces = attribute(challenge, "r")?;
        ensure!(nonces.starts_with(nonce), "the server answered another login");
        let algorithm = if mechanism == SHA_1 {
            hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY
        } else {
            hmac::HMAC_SHA256
        };
        let sign =
            |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes());
        let salted =
            self.salted(mechanism, attribute(challenge, "s")?, attribute(challenge, "i")?)?;
        let key = sign(&salted, "Client Key");
        let unproven = format!("c=biws,r={nonces}");
        let all = format!("{first},{challenge},{unproven}");
        let mask = sign(digest::digest(algorithm.digest_algorithm(), key.as_ref()).as_ref(), &all);
        let proof =
            Vec::from_iter(key.as_ref().iter().zip(mask.as_ref()).map(|(key, mask)| key ^ mask));
        let signature = sign(sign(&salted, "Server Key").as_ref(), &all);
        Ok((
            format!("{unproven},p={}", BASE64_STANDARD.encode(proof)),
            BASE64_STANDARD.encode(signature),
        ))
    }

    fn salted(&self, mechanism: &str, salt: &str, iterations: &str) -> Result<Vec<u8>> {
        let purpose = format!("{mechanism} {salt} {iterations}");
        let mut known = self.salted.lock().expect("no holder can panic");
        if let Some((_, salted)) = known.as_ref().filter(|known| known.0 == purpose) {
            return Ok(salted.clone());
        }
        let iterations = iterations
            .parse()
            .ok()
            .filter(|count| ITERATIONS.contains(count))
            .and_then(NonZero::new);
        let iterations =
            iterations.context("the server asks for too few or too many iterations")?;
        let Login { user, password, .. } = self;
        let (algorithm, length, password) = match mechanism {
            // MongoDB has this one take a digest for the password.
            SHA_1 => (
                pbkdf2::PBKDF2_HMAC_SHA1,
                20,
                hex::encode(Md5::digest(format!("{user}:mongo:{password}"))),
            ),
            _ => {
                let prepared = stringprep::saslprep(password)
                    .map_err(|_| anyhow!("the password has a character that SCRAM forbids"))?;
                (pbkdf2::PBKDF2_HMAC_SHA256, 32, prepared.into())
            }
        };
        let mut salted = vec![0; length];
        pbkdf2::derive(
            algorithm,
            iterations,
            &BASE64_STANDARD.decode(salt)?,
            password.as_bytes(),
            &mut salted,
        );
        *known = Some((purpose, salted.clone()));
        Ok(salted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of RFC 7677.
    #[test]
    fn the_proof_is_the_standards_and_a_weak_challenge_gets_none() {
        let nonce = "rOprNGfwEbeRWgbNEkqO";
        let challenge =
            format!("r={nonce}%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
        let prove = |challenge: &str| {
            Login::new("user", "admin", "pencil").prove(
                SHA_256,
                nonce,
                &format!("n=user,r={nonce}"),
                challenge,
            )
        };
        let (last, signature) = prove(&challenge).unwrap();
        assert!(last.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="), "{last}");
        assert_eq!(signature, "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        for (right, wrong) in
            [("i=4096", "i=1"), ("i=4096", "i=4000000000"), ("r=r", "r=x"), ("s=", "t=")]
        {
            assert!(prove(&challenge.replace(right, wrong)).is_err(), "{wrong}");
        }
    }
}
