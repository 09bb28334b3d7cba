//! A PostgreSQL that dbassay did not start: a primary with TLS, and two standbys that are
//! asynchronous until a test says otherwise.

use crate::bystander::MARKER;
use crate::common::{Sandbox, wait_for};
use crate::docker::{docker, load_image, try_docker};

pub const PASSWORD: &str = "hunter2/@";

pub struct OwnServer {
    pub name: String,
    pub address: String,
}

impl OwnServer {
    pub fn start(sandbox: &Sandbox) -> OwnServer {
        let tag = load_image(sandbox, "postgres");
        let name = format!("own-server{}", sandbox.path("").file_name().unwrap().display());
        docker(&["network", "create", "--internal", &name]);
        std::fs::create_dir(sandbox.path("sockets")).unwrap();
        std::os::unix::fs::chown(sandbox.path("sockets"), Some(1000), None).unwrap();
        let sockets = format!("{}:/tmp", sandbox.path("sockets").display());
        let mut server = OwnServer { name: name.clone(), address: String::new() };
        let image = tag.as_str();
        let script = include_str!("own_server.sh");
        docker(&[
            "run",
            "--detach",
            "--name",
            &name,
            "--network",
            &name,
            "--volume",
            &sockets,
            image,
            "bash",
            "-c",
            script,
            "start",
            PASSWORD,
            MARKER,
        ]);
        wait_for("the server", || {
            assert_eq!(
                docker(&["inspect", "--format", "{{.State.Running}}", &name]),
                "true",
                "{:?}",
                try_docker(&["logs", &name])
            );
            server.log().contains("all started")
        });
        server.address = docker(&[
            "inspect",
            "--format",
            "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
            &name,
        ]);
        server
    }

    /// As the superuser, in the database that `url` names.
    pub fn sql(&self, sql: &str) -> String {
        self.sql_at("port=5432 dbname=shop", sql)
    }

    pub fn sql_at(&self, place: &str, sql: &str) -> String {
        docker(&["exec", &self.name, "psql", "--host=/tmp", "-Atc", sql, place])
    }

    /// As the user of `url`, who may then make tables in `public`.
    pub fn as_visitor(&self, sql: &str) {
        self.sql(&format!("GRANT ALL ON SCHEMA public TO visitor; SET ROLE visitor; {sql}"));
    }

    /// Sets something for the whole of one server.
    pub fn set(&self, port: u16, name: &str, value: &str) {
        let place = format!("port={port} dbname=shop");
        self.sql_at(&place, &format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.sql_at(&place, "SELECT pg_reload_conf()");
        wait_for(name, || self.sql_at(&place, &format!("SHOW {name}")) == value);
    }

    /// Has the database `mirror` subscribe to a new publication of these tables.
    pub fn subscribe(&self, tables: &str) {
        self.sql(&format!("CREATE PUBLICATION feed FOR {tables}"));
        self.sql("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')");
        self.sql("CREATE DATABASE mirror");
        let source = "CONNECTION 'host=/tmp dbname=shop' PUBLICATION feed WITH (create_slot = off)";
        self.sql_at("mirror", "CREATE TABLE orders (total int)");
        self.sql_at("mirror", &format!("CREATE SUBSCRIPTION feed {source}"));
        wait_for("the copy", || self.sql_at("mirror", "TABLE orders") == "42");
    }

    /// Every role, setting, object and row.
    pub fn contents(&self) -> String {
        let dump = docker(&["exec", &self.name, "pg_dumpall", "--host=/tmp", "--restrict-key=k"]);
        dump + &self.sql("SELECT (SELECT json_agg(f) FROM pg_file_settings f), (SELECT count(*) FROM pg_replication_slots)")
    }

    /// The options that run scripts here, each of which is written to a file named as its option.
    pub fn scripts(&self, sandbox: &Sandbox, setup: Option<&str>, script: &str) -> String {
        sandbox.write("script.sql", script);
        setup.inspect(|setup| sandbox.write("setup.sql", setup));
        format!(
            "--cell sql/rf1 --url {} --profile smoke --repetitions 1 --script script.sql {}",
            self.url(&[5432]),
            setup.map_or("", |_| "--setup setup.sql")
        )
    }

    /// For a user with no privilege but that of making schemas.
    pub fn url(&self, ports: &[u16]) -> String {
        let hosts: Vec<String> =
            ports.iter().map(|port| format!("{}:{port}", self.address)).collect();
        format!("postgres://visitor:hunter2%2F%40@{}/shop", hosts.join(","))
    }

    /// In a schema that is not on the search path.
    pub fn add_pgvector(&self) {
        self.sql("CREATE SCHEMA extras; GRANT USAGE ON SCHEMA extras TO PUBLIC; CREATE EXTENSION vector SCHEMA extras");
    }

    pub fn fetch(&self, file: &str, sandbox: &Sandbox) {
        std::fs::write(sandbox.path(file), docker(&["exec", &self.name, "cat", file])).unwrap();
    }

    pub fn log(&self) -> String {
        docker(&["logs", &self.name])
    }

    pub fn our_schemas(&self) -> String {
        self.sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'dbassay%'")
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        let _ = try_docker(&["rm", "--force", &self.name]);
        let _ = try_docker(&["network", "rm", &self.name]);
    }
}
