//! What differs between Redis and Valkey.

pub struct Redis {
    pub name: &'static str,
    pub title: &'static str,
    pub about: &'static str,
    pub program: &'static str,
    pub has_vector_sets: bool,
    /// The manual's pages on sizing memory and on clients' buffers.
    pub manual: [&'static str; 2],
}

pub const REDIS: Redis = Redis {
    name: "redis",
    title: "Redis",
    about: "Redis 8, flushing each write; on three nodes, a primary that waits for one of two replicas",
    program: "redis-server",
    has_vector_sets: true,
    manual: [
        "https://redis.io/docs/latest/operate/oss_and_stack/management/admin/",
        "https://redis.io/docs/latest/develop/reference/clients/",
    ],
};

pub const VALKEY: Redis = Redis {
    name: "valkey",
    title: "Valkey",
    about: "Valkey 9, flushing each write; on three nodes, a primary that waits for one of two replicas",
    program: "valkey-server",
    has_vector_sets: false,
    manual: ["https://valkey.io/topics/admin/", "https://valkey.io/topics/clients/"],
};
