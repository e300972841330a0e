//! The history of an installation's revisions, or of a fleet's releases: newest first, and short.

pub const KEPT: usize = 5;

/// Puts `newest` at the head, in place of any entry with its id. `fallback` is the way back, so it never falls off the end.
pub fn push<T, K: PartialEq>(history: &mut Vec<T>, newest: T, id: impl Fn(&T) -> K, fallback: Option<K>) {
    history.retain(|old| id(old) != id(&newest));
    history.insert(0, newest);
    if history.len() > KEPT
        && let Some(oldest) = history.iter().rposition(|old| Some(id(old)) != fallback)
    {
        history.remove(oldest);
    }
}
