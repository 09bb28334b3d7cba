//! What follows from the recorded facts alone. Running and verifying both call it.

mod guarantee;

pub use guarantee::{
    check_guarantees, flushes_each_write, guarantees, may_replicate, synchronous_standbys,
};
