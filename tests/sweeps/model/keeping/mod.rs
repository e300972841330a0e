//! Histories of upgrades, renames, restores and label changes, in which no value may be lost and no secret may show.

mod backup;
mod git;
mod history;
mod oracle;
mod world;

use crate::seeds;
use world::World;

#[test]
fn no_history_changes_a_made_up_or_foreign_value_or_shows_a_secret() {
    seeds::for_each(&[1, 2], |seed| {
        let mut world = World::start(seed);
        history::of(seed).into_iter().for_each(|turn| world.play(turn));
    });
}
