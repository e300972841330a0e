//! Over random histories of one chart, what `plan` and `uninstall --dry-run` print is what then happens.
//!
//! Each round stops the controller, does a few things behind its back, asks for a preview, and starts it again. A round
//! may end in a hold, in a failure or with a kill, and the next one goes on from there.

mod forecast;
mod player;
mod rounds;
mod world;

use crate::seeds;
use player::Player;

const SEEDS: [u64; 3] = [1, 3, 5];

#[test]
fn what_a_preview_prints_is_what_then_happens() {
    seeds::for_each(&SEEDS, |seed| {
        let mut player = Player::start(seed);
        rounds::history(seed).into_iter().for_each(|round| player.play(round));
    });
}

#[test]
fn a_preview_comes_true_where_a_rollback_or_a_window_meets_a_held_revision() {
    let mut player = Player::start(0);
    rounds::behind_holds().into_iter().for_each(|round| player.play(round));
}
