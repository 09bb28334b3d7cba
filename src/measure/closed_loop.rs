//! The closed loop: a client sends its next request when the last one is answered.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::round::Round;
use super::tally::Tally;
use super::{Client, Loop, Settled};

/// After an error in a tolerant stage, or a refusing server would be asked without a pause.
const BACKOFF: Duration = Duration::from_millis(50);

/// `id` is the client's among all, and `slot` its place in the tally's `settled`.
pub async fn drive<C: Client>(
    client: &mut C,
    id: u32,
    slot: usize,
    round: &Round,
    tally: &RefCell<Tally>,
) {
    let stage = &round.stage;
    let is_tolerant = matches!(stage.driven, Loop::Tolerant);
    let duration = if let Loop::Timed(time) = stage.driven { time } else { Duration::MAX };
    let mut alarm = pin!(sleep(stage.timeout));
    let mut share = stage.split.share(stage.operations, id, round.clients);
    let mut done = 0;
    while let Some(number) = share.next().filter(|_| !round.closed.load(Relaxed)) {
        let kind = client.prepare(stage.purpose, number);
        {
            let mut tally = tally.borrow_mut();
            tally.attempt(kind);
            tally.settled[slot].1 = Settled { attempted: done + 1, acknowledged: done };
        }
        client.begin();
        let (answered, outcome) =
            round.exchange(client, Instant::now(), stage.timeout, alarm.as_mut()).await;
        let at = answered - round.started;
        let is_acknowledged = tally.borrow_mut().settle(kind, at, outcome);
        match (is_acknowledged, is_tolerant) {
            (true, false) => tally.borrow_mut().settled[slot].1.acknowledged += 1,
            (true, true) => round.hear(at),
            (false, true) => sleep(BACKOFF).await,
            (false, false) => round.closed.store(true, Relaxed),
        }
        done += 1;
        if at >= duration && share.is_between_groups() {
            break;
        }
    }
}
