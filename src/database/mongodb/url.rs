//! `--url`: a connection string, without the options that would change what is measured.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use mongodb::options::{ClientOptions, Tls};

const FORM: &str = "mongodb://USER:PASSWORD@HOST:PORT[,HOST:PORT…]/DATABASE";
const LARGEST_PEM: u64 = 1 << 20;

/// Each with the values that it may have, if not any.
const OPTIONS: [(&str, &[&str]); 19] = [
    ("authSource", &[]),
    ("authMechanism", &["SCRAM-SHA-256", "SCRAM-SHA-1", "MONGODB-X509"]),
    ("replicaSet", &[]),
    ("tls", &["true", "false"]),
    ("ssl", &["true", "false"]),
    ("tlsCAFile", &[]),
    ("tlsCertificateKeyFile", &[]),
    ("tlsAllowInvalidCertificates", &["true", "false"]),
    ("tlsInsecure", &["true", "false"]),
    ("connectTimeoutMS", &[]),
    // Accepted and replaced.
    ("appName", &[]),
    ("directConnection", &["true", "false"]),
    // What dbassay does anyway.
    ("w", &["majority"]),
    ("journal", &["true"]),
    ("readPreference", &["primary"]),
    ("retryReads", &["false"]),
    ("retryWrites", &["false"]),
    ("maxAdaptiveRetries", &["0"]),
    ("maxPoolSize", &["1"]),
];

pub fn options(url: &str) -> Result<ClientOptions> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    match scheme.to_lowercase().as_str() {
        "mongodb" => {}
        "mongodb+srv" => bail!("--url cannot be mongodb+srv; list the members as in {FORM}"),
        _ => bail!("--url must look like {FORM}"),
    }
    let query = rest.split_once('?').unwrap_or_default().1;
    query.split('&').filter(|pair| !pair.is_empty()).try_for_each(check_option)?;
    // Only a mongodb+srv URL would have to wait.
    let parsed = ClientOptions::parse(format!("mongodb://{rest}")).into_future().now_or_never();
    let options = parsed.and_then(Result::ok).with_context(|| {
        format!(
            "--url is not a valid connection string. It must look like {FORM}, with any of \
             : / ? # [ ] @ % in the user and password percent-encoded, and options that agree"
        )
    })?;

    let hosts = &options.hosts;
    ensure!(
        (1..hosts.len()).all(|index| !hosts[..index].contains(&hosts[index])),
        "--url names a host twice"
    );
    ensure!(
        !matches!(options.default_database.as_deref(), Some("local" | "config")),
        "--url names one of the server's own databases; choose another"
    );
    if let Some(Tls::Enabled(tls)) = &options.tls {
        for (option, path) in
            [("tlsCAFile", &tls.ca_file_path), ("tlsCertificateKeyFile", &tls.cert_key_file_path)]
        {
            let checked = path.as_deref().map(check_pem).transpose();
            checked.with_context(|| format!("cannot use the {option} of --url"))?;
        }
    }
    Ok(options)
}

fn check_option(pair: &str) -> Result<()> {
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let Some((name, values)) = OPTIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))
    else {
        let known = OPTIONS.map(|(name, _)| name).join(", ");
        bail!(
            "--url has an option that dbassay does not take, or a ? in its password. It takes {known}"
        );
    };
    ensure!(
        values.is_empty() || values.contains(&value),
        "{name} in --url can only be {}; change it or leave it out",
        values.join(" or ")
    );
    Ok(())
}

/// The driver passes over what it cannot read, and then blames the server's certificate.
fn check_pem(path: &Path) -> Result<()> {
    let about = fs::metadata(path)?;
    ensure!(about.is_file() && about.len() <= LARGEST_PEM, "it is not a file of at most 1 MiB");
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    ensure!(!text.contains('\u{feff}'), "it has a byte-order mark; save it without one");
    ensure!(
        text.lines().any(|line| line.starts_with("-----BEGIN CERTIFICATE-----")),
        "it holds no PEM certificate"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::url::assert_refused;

    fn refusal(url: &str) -> String {
        format!("{:#}", options(url).expect_err(url))
    }

    #[test]
    fn a_connection_string_gives_hosts_login_and_database() {
        let url =
            " MongoDB://u:a%40b@one:1,[::1]/shop?AuthSource=admin&w=majority&retrywrites=false ";
        let options = options(url).unwrap();
        let login = options.credential.unwrap();
        assert_eq!((options.hosts.len(), options.default_database.unwrap()), (2, "shop".into()));
        assert_eq!((login.password, login.source), (Some("a@b".into()), Some("admin".into())));
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        let cases = [
            ("hunter2", "must look like"),
            ("postgres://u:hunter2@h", "must look like"),
            ("mongodb+srv://u:hunter2@h", "list the members"),
            ("mongodb://", "not a valid"),
            ("mongodb://u:hunter2", "not a valid"),
            ("mongodb://u:x/hunter2@h", "percent-encoded"),
            ("mongodb://u:x?hunter2@h", "a ? in its password"),
            ("mongodb://u:hunter2@h,H:27017", "a host twice"),
            ("mongodb://u:hunter2@h/local", "own databases"),
            ("mongodb://h/?authMechanism=hunter2", "can only be SCRAM"),
            ("mongodb://h/?retryWrites=true", "retryWrites in --url can only be false"),
            ("mongodb://h/?W=1", "w in --url can only be majority"),
            ("mongodb://h/?journal=false", "can only be true"),
            ("mongodb://h/?readPreference=secondary", "can only be primary"),
            ("mongodb://h/?wtimeoutMS=1", "does not take"),
            ("mongodb://h/?tlsCAFile=hunter2", "cannot use the tlsCAFile"),
        ];
        assert_refused(options, &cases);
    }

    #[test]
    fn a_certificate_file_that_the_driver_would_misread_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let url = format!("mongodb://h/?tlsCAFile={}", file.path().display());
        for (text, cause) in [
            ("\u{feff}-----BEGIN CERTIFICATE-----\n".into(), "byte-order mark"),
            ("text".into(), "no PEM certificate"),
            ("\n".repeat(2 << 20), "at most 1 MiB"),
        ] {
            fs::write(&file, text).unwrap();
            assert!(refusal(&url).contains(cause), "{cause}");
        }
        fs::write(&file, "\r\n-----BEGIN CERTIFICATE-----\r\n").unwrap();
        assert!(options(&url).is_ok());
    }
}
