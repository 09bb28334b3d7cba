use crate::common::Sandbox;
use crate::common::conformance::conform;

#[test]
fn a_database_from_outside_the_crate_conforms_with_sqlites_digests() {
    let sandbox = Sandbox::of_example("shelf");
    let own = conform(&sandbox, "shelf", 1, "");
    let sqlite = conform(&Sandbox::new(), "sqlite", 1, "");
    assert!(own.len() > 10 && own.iter().all(|(case, digest)| sqlite[case] == *digest));
    sandbox.run("list").expect(0, "A file for each document");
    sandbox.run("--cell doc/rf1 --target shelf --url shelf://a").expect(2, "takes no --url");
    let plain = Sandbox::new();
    plain.copy(&sandbox.path("out"), "out");
    plain.run("verify out").expect(0, "Verified");
}
