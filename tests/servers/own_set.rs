//! A MongoDB replica set that dbassay did not start. Its host, its name and its database are the marker.

use std::fs;

use mongodb::bson::{Document, doc};
use serde_json::Value;

use crate::bystander::MARKER;
use crate::common::{Sandbox, wait_for};
use crate::docker::{docker, load_image, try_docker};

const KEY: &str = "sharedkey";
pub const PRIMARY: u16 = 7001;

/// Its followers have no votes at first.
pub struct OwnSet {
    name: String,
    members: i32,
    pub address: String,
    pub runtime: tokio::runtime::Runtime,
}

impl OwnSet {
    pub fn start(sandbox: &Sandbox, members: i32) -> OwnSet {
        sandbox.run("image build mongodb").expect(0, "sha256:");
        let tag = load_image(sandbox, "mongodb");
        let name = format!("own-set{}", sandbox.path("").file_name().unwrap().display());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut set = OwnSet { name: name.clone(), members, address: String::new(), runtime };
        docker(&["network", "create", "--internal", &name]);
        let image = tag.as_str();
        let script = include_str!("mongodb.sh");
        let run = ["run", "--detach", "--name", &name, "--network", &name, "--hostname", MARKER];
        let disk = ["--tmpfs", "/data:size=4g,uid=1000", image];
        docker(
            &[&run[..], &disk, &["bash", "-c", script, "start", KEY, &members.to_string()]]
                .concat(),
        );
        let inspect = |format| docker(&["inspect", "--format", format, &name]);
        set.address = inspect("{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}");
        wait_for("the members", || {
            let log = docker(&["logs", &name]);
            assert_eq!(inspect("{{.State.Running}}"), "true", "{log}");
            log.matches("Waiting for connections").count() == members as usize
        });
        for file in ["authority.crt", "holder.pem"] {
            fs::write(sandbox.path(file), docker(&["exec", &name, "cat", file])).unwrap();
        }

        set.admin(PRIMARY, doc! { "replSetInitiate": set.configuration(1) });
        wait_for("the primary", || {
            set.admin(PRIMARY, doc! { "hello": 1 })["isWritablePrimary"] == true
        });
        set.run(PRIMARY, MARKER, doc! { "insert": "orders", "documents": [{ "_id": 42 }] });
        let monitor = doc! { "role": "clusterMonitor", "db": "admin" };
        for mut user in [
            doc! { "createUser": "visitor", "roles": ["readWrite", monitor] },
            doc! { "createUser": "clerk", "roles": ["readWrite"] },
        ] {
            user.extend(doc! { "pwd": "hunter2/@", "writeConcern": { "w": members } });
            set.run(PRIMARY, MARKER, user);
        }
        wait_for("the followers", || {
            let status = set.admin(PRIMARY, doc! { "replSetGetStatus": 1 });
            (1..members as usize).all(|member| status["members"][member]["stateStr"] == "SECONDARY")
        });
        set
    }

    pub fn configuration(&self, voters: i32) -> Document {
        let member = |id: i32| {
            let host = format!("{}:{}", self.address, i32::from(PRIMARY) + id);
            doc! { "_id": id, "host": host, "votes": i32::from(id < voters), "priority": i32::from(id == 0) }
        };
        let settings = doc! { "chainingAllowed": false, "heartbeatIntervalMillis": 500 };
        let members: Vec<_> = (0..self.members).map(member).collect();
        doc! { "_id": MARKER, "version": voters, "members": members, "settings": settings }
    }

    pub async fn client(&self, port: u16) -> mongodb::Client {
        let login = format!("__system:{KEY}@{}:{port}", self.address);
        let url = format!("mongodb://{login}/?authSource=local&directConnection=true");
        mongodb::Client::with_uri_str(url).await.unwrap()
    }

    pub fn run(&self, port: u16, database: &str, command: Document) -> Value {
        self.runtime.block_on(async {
            let client = self.client(port).await;
            let reply = client.database(database).run_command(command).await;
            client.shutdown().await;
            serde_json::to_value(reply.unwrap()).unwrap()
        })
    }

    pub fn admin(&self, port: u16, command: Document) -> Value {
        self.run(port, "admin", command)
    }

    /// Makes the primary answer dbassay's next such command badly, and the one after it well.
    /// Returns how often it has done so before.
    pub fn fail_once(&self, command: &str, mut how: Document) -> i64 {
        how.extend(doc! { "failCommands": [command], "appName": "dbassay" });
        let fail =
            doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": how };
        self.admin(PRIMARY, fail)["count"].as_i64().unwrap()
    }

    pub fn url(&self, ports: &[u16]) -> String {
        let hosts: Vec<_> = ports.iter().map(|port| format!("{}:{port}", self.address)).collect();
        format!("mongodb://visitor:hunter2%2F%40@{}/{MARKER}", hosts.join(","))
    }

    pub fn collections(&self) -> Vec<String> {
        let listed = self.run(PRIMARY, MARKER, doc! { "listCollections": 1, "nameOnly": true });
        let all = listed["cursor"]["firstBatch"].as_array().unwrap().iter();
        all.map(|collection| collection["name"].as_str().unwrap().into()).collect()
    }
}

impl Drop for OwnSet {
    fn drop(&mut self) {
        let _ = try_docker(&["rm", "--force", &self.name]);
        let _ = try_docker(&["network", "rm", &self.name]);
    }
}
