//! What the clients of a stage share, and the one place where a request is sent and timed.

use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tokio::time::Sleep;

use super::tally::Outcome;
use super::{Client, Stage, TimedOut};

/// Before an open loop's first arrival, for every thread to wake and every client to take one.
const LEAD: Duration = Duration::from_millis(20);

/// The least time without an acknowledgement that counts as a silence.
const SILENCE: Duration = Duration::from_millis(250);

pub struct Round {
    pub stage: Stage,
    pub clients: u32,
    /// Whether each client has a thread of its own.
    pub blocking: bool,
    pub started: Instant,
    /// Set by the first failure or by a cancellation: no further operation begins.
    pub closed: AtomicBool,
    /// In an open loop, the first arrival and the first operation that no client has taken.
    pub next_arrival: AtomicU64,
    pub next_operation: AtomicU64,
    in_flight: AtomicU32,
    peak_in_flight: AtomicU32,
    /// In a tolerant stage: the latest acknowledgement, and the silences before it.
    heard: Mutex<(Duration, Vec<[f64; 2]>)>,
}

impl Round {
    pub fn start(stage: Stage, clients: u32, blocking: bool) -> Round {
        let lead = if stage.pacing().is_some() { LEAD } else { Duration::ZERO };
        Round {
            stage,
            clients,
            blocking,
            closed: false.into(),
            next_arrival: 0.into(),
            next_operation: 0.into(),
            in_flight: 0.into(),
            peak_in_flight: 0.into(),
            heard: Mutex::default(),
            started: Instant::now() + lead,
        }
    }

    pub fn hear(&self, at: Duration) {
        let (latest, silences) = &mut *self.heard.lock().expect("no holder can panic");
        if at >= *latest + SILENCE {
            silences.push([*latest, at].map(|time| time.as_secs_f64()));
        }
        *latest = at.max(*latest);
    }

    pub fn silences(&self) -> Vec<[f64; 2]> {
        self.heard.lock().expect("no holder can panic").1.clone()
    }

    pub fn peak_in_flight(&self) -> u32 {
        self.peak_in_flight.load(Relaxed)
    }

    /// Sends the prepared operation at `sent`, and judges its answer. Also returns when that came.
    pub async fn exchange<C: Client>(
        &self,
        client: &mut C,
        sent: Instant,
        timeout: Duration,
        alarm: Pin<&mut Sleep>,
    ) -> (Instant, Outcome) {
        // Once every client has been in flight at once there is nothing left to learn, and the
        // threads stop contending for the counter.
        let counting = self.peak_in_flight() < self.clients;
        if counting {
            self.peak_in_flight.fetch_max(self.in_flight.fetch_add(1, Relaxed) + 1, Relaxed);
        }
        let answer = before(sent + timeout, alarm, client.send()).await;
        let answered = Instant::now();
        if counting {
            self.in_flight.fetch_sub(1, Relaxed);
        }
        let latency = answered - sent;
        // A blocking driver cannot be interrupted, so lateness is also judged afterwards.
        let outcome = match answer.filter(|_| latency <= timeout) {
            None => Outcome::Unfinished(anyhow!("no answer within {timeout:?}")),
            Some(answer) => match answer.and_then(|answer| client.check(answer)) {
                Ok(()) => Outcome::Acknowledged(latency),
                Err(error) if error.is::<TimedOut>() => Outcome::Unfinished(error),
                Err(error) => Outcome::Failed(error),
            },
        };
        (answered, outcome)
    }
}

/// A time-out that sets no timer per request: the one alarm is moved only when it rings early.
async fn before<T>(
    deadline: Instant,
    mut alarm: Pin<&mut Sleep>,
    request: impl Future<Output = T>,
) -> Option<T> {
    let mut request = pin!(request);
    loop {
        tokio::select! {
            biased;
            answer = &mut request => return Some(answer),
            () = &mut alarm => {
                if Instant::now() >= deadline {
                    return None;
                }
                alarm.as_mut().reset(deadline.into());
            }
        }
    }
}
