//! The small closed vocabularies of a result.

/// Declares an enum whose variants have one spelling, in files and on screen.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            #[allow(dead_code, reason = "only some are looked up")]
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use vocabulary;

vocabulary! {
    /// How a case ended. Only a qualified case has figures.
    #[derive(Default)]
    Status {
        Qualified = "qualified",
        Failed = "failed",
        Cancelled = "cancelled",
        /// An earlier failure left nothing to run it on.
        #[default]
        NotRun = "not-run",
        /// The database cannot do this.
        Unavailable = "unavailable",
        /// dbassay has no adapter for this.
        NotImplemented = "not-implemented",
    }
}

vocabulary! {
    /// A group of cases. `Open`, `Fault` and `Heavy` name a workload under a load of their own.
    #[derive(Default)]
    Family {
        #[default]
        Doc = "doc",
        Ingest = "ingest",
        Open = "open",
        Query = "query",
        Session = "session",
        Vector = "vector",
        Graph = "graph",
        Queue = "queue",
        Stream = "stream",
        Series = "series",
        Ycsb = "ycsb",
        Sql = "sql",
        Workflow = "workflow",
        Fault = "fault",
        Heavy = "heavy",
        Custom = "custom",
    }
}

vocabulary! {
    FaultKind {
        KillAll = "kill-all",
        KillFollower = "kill-follower",
        KillLeader = "kill-leader",
        Partition = "partition",
        LoseLeaderDisk = "lose-leader-disk",
        PowerCut = "power-cut",
    }
}

vocabulary! {
    /// When the flush control is run.
    #[derive(Default)]
    FlushChoice {
        /// Beyond `smoke`, wherever the machine allows.
        #[default]
        Auto = "auto",
        /// Always, or the run does not start.
        On = "on",
        Off = "off",
    }
}

vocabulary! {
    #[derive(Default)]
    FlushOutcome {
        Passed = "passed",
        Failed = "failed",
        #[default]
        NotRun = "not-run",
    }
}

vocabulary! {
    Phase {
        Oracle = "oracle",
        Ready = "ready",
        Load = "load",
        Index = "index",
        Warmup = "warmup",
        Measure = "measure",
        Verify = "verify",
        Cleanup = "cleanup",
    }
}

vocabulary! {
    #[derive(Default)]
    Profile {
        Smoke = "smoke",
        #[default]
        Standard = "standard",
        Full = "full",
    }
}

vocabulary! {
    /// Where the database ran.
    Mode {
        Docker = "docker",
        Process = "process",
        Embedded = "embedded",
        Url = "url",
    }
}

vocabulary! {
    /// A condition that follows a figure wherever it is shown.
    Flag {
        ClientBound = "client-bound",
        ClientStarved = "client-starved",
        Driver = "driver",
        DiskDrift = "disk-drift",
        Tmpfs = "tmpfs",
        DebugBuild = "debug-build",
        DebugServer = "debug-server",
        Emulated = "emulated",
        NoDatabase = "no-database",
        ShortWindow = "short-window",
        Tuned = "tuned",
        Unchecked = "unchecked",
    }
}

vocabulary! {
    /// What the acknowledgement of a write promises.
    WriteGuarantee {
        /// Something that a write depends on was not seen. It equals no guarantee, not even itself.
        Unknown = "unknown",
        NotFlushed = "not-flushed",
        /// Flushed on one node, but a power cut may leave a page half written and beyond repair.
        FlushedMayTear = "flushed-may-tear",
        /// The same on more than one.
        ReplicatedMayTear = "replicated-may-tear",
        FlushedOnOne = "flushed-on-one",
        FlushedOnTwoOfThree = "flushed-on-two-of-three",
        FlushedOnAll = "flushed-on-all",
    }
}

vocabulary! {
    /// What a read is sure to see.
    ReadConsistency {
        /// Every write acknowledged before it began, because it asks the node that takes writes.
        Primary = "primary",
    }
}

vocabulary! {
    Role {
        Primary = "primary",
        Follower = "follower",
    }
}

impl Status {
    /// Whether the case could not be run, through no failure.
    pub fn is_gap(self) -> bool {
        matches!(self, Status::Unavailable | Status::NotImplemented)
    }

    /// Whether the case should have given figures and did not.
    pub fn is_failure(self) -> bool {
        matches!(self, Status::Failed | Status::Cancelled | Status::NotRun)
    }
}

impl WriteGuarantee {
    /// The strongest word for a write that `flushed` of its `copies` have flushed.
    pub fn flushed_on(flushed: usize, copies: usize) -> Self {
        match copies {
            _ if flushed < 2 || copies < 2 => Self::FlushedOnOne,
            _ if flushed >= copies => Self::FlushedOnAll,
            3 => Self::FlushedOnTwoOfThree,
            _ => Self::FlushedOnOne,
        }
    }

    /// On how many of up to three nodes a write is promised to outlast a power cut.
    pub fn copies(self) -> usize {
        match self {
            Self::Unknown | Self::NotFlushed => 0,
            Self::FlushedMayTear | Self::FlushedOnOne => 1,
            Self::ReplicatedMayTear | Self::FlushedOnTwoOfThree => 2,
            Self::FlushedOnAll => 3,
        }
    }

    pub fn is_replicated(self) -> bool {
        self.copies() > 1
    }
}

impl Flag {
    /// Whether it keeps a figure out of every ranking. Tunings are compared with each other instead.
    pub fn bars(self) -> bool {
        !matches!(self, Flag::ShortWindow | Flag::Tuned)
    }

    /// Whether the client held the database back, which is then at least as fast as measured.
    pub fn is_lower_bound(self) -> bool {
        matches!(self, Flag::ClientBound | Flag::ClientStarved | Flag::Driver)
    }

    pub fn advice(self) -> &'static str {
        match self {
            Flag::ClientBound => {
                "the client's CPU was the limit, so the database is at least this fast; raise --client-cpus"
            }
            Flag::ClientStarved => {
                "the client was kept from its CPU, paused or throttled, so the database is at least this fast"
            }
            Flag::Driver => {
                "each request also took the hop to a driver, so the database is at least this fast"
            }
            Flag::DiskDrift => "the disk's flush rate moved during the case; use a quieter disk",
            Flag::Tmpfs => "the data was in memory, where a flush is free; use --data-dir",
            Flag::DebugBuild => "dbassay was built without optimisation; build with --release",
            Flag::DebugServer => "the server is a debug build, which is slower than its release",
            Flag::Emulated => "the CPU was emulated, so the timings describe the emulator",
            Flag::NoDatabase => "the null target stores nothing, so this is the harness's own cost",
            Flag::Tuned => {
                "the server is not the stock one, and is held against another only where they take turns"
            }
            Flag::Unchecked => "a script has no oracle, so only the absence of errors is known",
            Flag::ShortWindow => {
                "a repetition was too short to be steady; raise --operations or --duration"
            }
        }
    }
}
