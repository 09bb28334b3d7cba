//! The open loop: requests arrive on a schedule, whether or not earlier ones have returned.
//!
//! A free client takes the first arrival that none has taken, and waits until it is due. That is
//! one queue before all clients, with no dispatcher and no wake-up across threads. It takes its
//! operations apart from that, a whole group at a time, since those of a group must go in order.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::round::Round;
use super::tally::{Outcome, Tally};
use super::timer::Timer;
use super::{Client, Pacing};

/// A waiting client looks this often whether the stage has been closed.
const NAP: Duration = Duration::from_millis(250);

/// What is never taken is left for the tally to count as rejected.
pub async fn drive<C: Client>(
    client: &mut C,
    pacing: &Pacing,
    round: &Round,
    tally: &RefCell<Tally>,
) -> Result<()> {
    let Round { ref stage, started, .. } = *round;
    let drained = started + pacing.due(stage.operations.saturating_sub(1)) + stage.timeout;
    let mut alarm = pin!(sleep(stage.timeout));
    let timer = Timer::new(round.blocking)?;
    let mut now = Instant::now();
    let mut could_be_free = started;
    let mut group = 0..0;
    while now < drained {
        if group.is_empty() {
            let first = round.next_operation.fetch_add(stage.split.group(), Relaxed);
            group = first..stage.operations.min(first + stage.split.group());
        }
        let Some(number) = group.next() else { break };
        let oldest = pacing.oldest(now - started);
        if oldest > round.next_arrival.load(Relaxed) {
            round.next_arrival.fetch_max(oldest, Relaxed);
        }
        let arrival = round.next_arrival.fetch_add(1, Relaxed);
        if arrival >= stage.operations {
            break;
        }
        let due = started + pacing.due(arrival);
        let kind = client.prepare(stage.purpose, number);
        while let Some(wait) =
            due.checked_duration_since(Instant::now()).filter(|wait| !wait.is_zero())
            && !round.closed.load(Relaxed)
        {
            timer.sleep(wait.min(NAP)).await?;
        }
        if round.closed.load(Relaxed) {
            break;
        }
        client.begin();
        let sent = Instant::now();
        let could_be_sent = due.max(could_be_free);
        tally.borrow_mut().arrive(kind, number, sent - could_be_sent);

        let (answered, outcome) =
            round.exchange(client, sent, stage.timeout.min(drained - sent), alarm.as_mut()).await;
        let at = answered - started;
        let mut tally = tally.borrow_mut();
        match outcome {
            Outcome::Acknowledged(service) => {
                if !tally.serve(kind, number, at, service, answered - due) {
                    round.closed.store(true, Relaxed);
                }
                // A late start also delays the arrivals behind it, and that is the harness's doing.
                // The debt shrinks by a tenth of each service, or the microsecond between two
                // requests would add up to seconds when the database is overloaded.
                could_be_free = answered.min(could_be_sent + service + service / 10);
            }
            // Its connection still has an operation outstanding, so it takes no other.
            Outcome::Unfinished(_) => {
                tally.give_up(kind, at);
                break;
            }
            failed => {
                tally.settle(kind, at, failed);
                round.closed.store(true, Relaxed);
            }
        }
        now = answered;
    }
    Ok(())
}
