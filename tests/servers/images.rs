use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::common::{Running, Sandbox, TINY};
use crate::docker::{image_folder, shared, with_own_image};

#[test]
fn another_folder_and_umask_give_the_same_image() {
    let (_engine, first) = shared();
    let second = Sandbox::new();
    let downloads = first.cache().join("dbassay/downloads");
    let arguments = format!(
        "-c 'umask 077 && exec \"$@\"' sh {} image build postgres --downloads {} --output image",
        crate::common::PROGRAM,
        downloads.display()
    );
    let mut command = second.command_of("sh".as_ref(), &arguments);
    let built =
        Running::start(command.env("XDG_CACHE_HOME", second.path("another cache"))).finish();
    built.expect(0, &first.run("image build postgres").expect(0, "sha256:").stdout);
}

#[test]
fn an_altered_archive_or_another_image_is_never_run() {
    let (_engine, first) = shared();
    let sandbox = with_own_image(&first);
    let folder = image_folder(&sandbox, "postgres");
    let description = format!("{}/image.json", folder.display());
    let image = sandbox.json(&description);
    let refused = |out: &str, changes: &[(&str, &str)], cause: &str| {
        let mut image = image.clone();
        changes.iter().for_each(|(field, value)| image[field] = (*value).into());
        fs::write(&description, image.to_string()).unwrap();
        let finished = sandbox
            .run(&format!("--cell doc/rf1 {TINY} --case create --runtime docker --output {out}"));
        sandbox.expect_failure(finished, &format!("{out}/postgres/doc-rf1/create.json"), cause);
    };
    refused("digest", &[("digest", &format!("sha256:{}", "0".repeat(64)))], "is altered");
    sandbox.run("image list").expect(0, "is altered");

    // The archive gains an image that is sound in itself, and that no engine will load from it.
    let mut archive = tar::Builder::new(Vec::new());
    let mut add = |json: serde_json::Value| {
        let json = json.to_string();
        let mut header = tar::Header::new_gnu();
        let hash = hex::encode(Sha256::digest(&json));
        header.set_size(json.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("blobs/sha256/{hash}"), json.as_bytes()).unwrap();
        format!("sha256:{hash}")
    };
    let id = add(json!({"rootfs": {"diff_ids": ["a"]}}));
    let digest = add(json!({"config": {"digest": id}, "layers": [{"digest": "a"}]}));
    let both =
        [archive.get_ref().as_slice(), &fs::read(folder.join("image.tar")).unwrap()].concat();
    fs::write(folder.join("image.tar"), &both).unwrap();
    let hash = hex::encode(Sha256::digest(both));
    let other = [("digest", digest.as_str()), ("id", &id), ("archive_sha256", &hash)];
    refused("mixed", &other[..1], "not those of one image");
    refused("altered", &other[..2], "has the wrong SHA-256");
    refused("other", &other, "is not the image that was loaded");
}

#[test]
fn a_recipe_is_resolved_into_a_lock_without_urls() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("small.toml"), "\u{feff}packages = ['zstd']\r\n").unwrap();
    sandbox.run("image lock small --images .").expect(0, "small.lock");
    let lock = fs::read_to_string(sandbox.path("small.lock")).unwrap();
    assert!(
        lock.contains("linux-64/zstd-")
            && lock.contains("sysroot_linux-64-2.34")
            && !lock.contains("://"),
        "{lock}"
    );
}

/// A mirror on loopback that gives one answer to everything.
fn mirror(status: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            let _ = write!(
                socket,
                "HTTP/1.1 {status}\r\nContent-Length: 5\r\nConnection: close\r\n\r\nwrong"
            );
        }
    });
    url
}

#[test]
fn a_failed_download_and_a_wrong_hash_are_named_and_finished_cases_stay() {
    for (status, cause) in [("404 Not Found", "404"), ("200 OK", "has the wrong SHA-256")] {
        let _engine = shared().0;
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&format!("--cell doc/rf1 --target sqlite,postgres {TINY} --case create --runtime process --output out"));
        let finished = Running::start(
            command.env("MAMBA_CHANNEL_ALIAS", mirror(status)).env("no_proxy", "127.0.0.1"),
        )
        .finish();
        sandbox.expect_failure(
            finished.expect(1, "cannot download"),
            "out/postgres/doc-rf1/create.json",
            cause,
        );
        sandbox.run("verify out").expect(0, "1 qualified, 1 failed");
        assert!(sandbox.data_is_gone());
        assert_eq!(fs::read_dir(sandbox.cache().join("dbassay/downloads")).unwrap().count(), 0);
    }
}
