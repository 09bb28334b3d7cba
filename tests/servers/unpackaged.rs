//! Servers that no package has. Whoever runs these tests gives them.

use std::path::PathBuf;
use std::process::Command;

use crate::common::Sandbox;
use crate::docker::{docker, try_docker};

/// The folder that a variable names.
pub fn folder(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable} to the server's folder"))
        .into()
}

/// An image of a user's, removed afterwards.
pub struct Image(pub String);

impl Image {
    /// Of files of this host, each at its place in the image, with any libraries that they need.
    pub fn of(sandbox: &Sandbox, programs: &[(PathBuf, &str)]) -> Image {
        let put = |from: &std::path::Path, to: &str| {
            let to = sandbox.path(&format!("root{to}"));
            std::fs::create_dir_all(to.parent().unwrap()).unwrap();
            std::fs::copy(from, to).unwrap();
        };
        for (program, place) in programs {
            put(program, place);
            let libraries =
                String::from_utf8(Command::new("ldd").arg(program).output().unwrap().stdout)
                    .unwrap();
            libraries
                .split_whitespace()
                .filter(|word| word.starts_with('/'))
                .for_each(|path| put(path.as_ref(), path));
        }
        sandbox.tool("mkdir", "-p -m 1777 root/etc root/tmp").finish().expect(0, "");
        sandbox.tool("tar", "-C root -cf root.tar .").finish().expect(0, "");
        Image(docker(&["import", sandbox.path("root.tar").to_str().unwrap()]))
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = try_docker(&["image", "rm", &self.0]);
    }
}
