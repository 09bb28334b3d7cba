//! The time that a run has spent of its budget.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

/// It starts when it is first read, which is once the run has the machine.
#[derive(Default)]
pub struct Clock {
    started: OnceCell<Instant>,
    excused: Cell<Duration>,
}

impl Clock {
    pub fn seconds(&self) -> f64 {
        self.started
            .get_or_init(Instant::now)
            .elapsed()
            .saturating_sub(self.excused.get())
            .as_secs_f64()
    }

    /// Leaves out the time of work that a later run would not have, such as building an image.
    pub fn excuse(&self, time: Duration) {
        self.excused.set(self.excused.get() + time);
    }
}
