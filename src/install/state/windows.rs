//! Maintenance windows and freezes. They follow from the spec and the clock alone, so a restart changes nothing.

use crate::{
    api::{Calendar, Reason, Window},
    problem::{Problem, Result},
};
use croner::parser::{CronParser, Seconds, Year};
use jiff::{Timestamp, Zoned, tz::TimeZone};

/// When all of these are next open at the same time, or `None` if an upgrade may start now.
pub fn next_common_opening(calendars: &[&Calendar], now: Timestamp) -> Result<Option<Zoned>> {
    const TRIES: usize = 1000;
    let mut earliest: Option<Zoned> = None;
    for _ in 0..TRIES {
        let at = earliest.as_ref().map_or(now, Zoned::timestamp);
        let openings = calendars.iter().map(|one| next_opening(&one.windows, at)).collect::<Result<Vec<_>>>()?;
        let thaws = calendars.iter().filter_map(|one| one.frozen_until(at)).map(|end| end.to_zoned(TimeZone::UTC));
        match openings.into_iter().flatten().chain(thaws).max() {
            None => return Ok(earliest),
            later => earliest = later,
        }
    }
    Err(Problem::new(Reason::Unresolvable, "they are never open together; add a window that all have"))
}

/// When the next window opens, or `None` if an upgrade may start now.
pub fn next_opening(windows: &[Window], now: Timestamp) -> Result<Option<Zoned>> {
    let openings = windows.iter().enumerate().map(|(index, window)| {
        first_to_close(window, now).map_err(|why| Problem::invalid(format!("windows[{index}]: {why}")))
    });
    let first = openings.collect::<Result<Vec<_>>>()?.into_iter().min();
    Ok(first.filter(|opening| opening.timestamp() > now))
}

/// The opening of the first window that has not closed by `now`. It stays open for so much real time, whatever the clocks do.
fn first_to_close(Window { schedule, duration, time_zone }: &Window, now: Timestamp) -> Result<Zoned, String> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let cron = parser
        .parse(schedule)
        .map_err(|error| format!("{schedule:?} is not a schedule such as \"0 2 * * SAT\": {error}"))?;
    let zone = time_zone.as_deref().unwrap_or("UTC");
    let zone = TimeZone::get(zone).map_err(|_| format!("{zone:?} is not a time zone such as Europe/Berlin"))?;
    let length = humantime::parse_duration(duration).ok().filter(|length| !length.is_zero());
    let earliest = length.and_then(|length| now.checked_sub(length).ok());
    let earliest = earliest.ok_or_else(|| format!("{duration:?} is not a duration such as 4h"))?;
    let earliest = Timestamp::from_second(earliest.as_second()).unwrap_or(earliest);
    cron.find_next_occurrence(&earliest.to_zoned(zone), false).map_err(|_| format!("{schedule:?} never comes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(schedule: &str, duration: &str, zone: &str) -> Window {
        Window { schedule: schedule.into(), duration: duration.into(), time_zone: Some(zone.into()) }
    }

    #[test]
    fn several_lists_open_when_they_overlap() {
        let at = |schedule| Calendar { windows: vec![window(schedule, "4h", "UTC")], freezes: Vec::new() };
        let now = "2027-03-01T00:00:00Z".parse().unwrap();
        let with = |schedule| next_common_opening(&[&at("0 2 * * SAT"), &at(schedule)], now);
        assert_eq!(with("0 4 * * *").unwrap().unwrap().timestamp().to_string(), "2027-03-06T04:00:00Z");
        assert_eq!(with("0 2 * * SUN").unwrap_err().reason, Reason::Unresolvable);
    }

    #[test]
    fn a_freeze_closes_every_window() {
        let freezes = serde_json::json!([
            {"from": "2027-03-06T05:00:00+02:00", "until": "2027-03-08T00:00:00Z"},
            {"from": "2027-03-07T00:00:00Z", "until": "2027-03-13T03:00:00Z"},
        ]);
        let saturday = vec![window("0 2 * * SAT", "4h", "UTC")];
        for (windows, now, expected) in [
            (&vec![], "2027-03-06T02:59:59Z", None),
            (&vec![], "2027-03-06T03:00:00Z", Some("2027-03-13T03:00:00Z")),
            (&vec![], "2027-03-13T03:00:00Z", None),
            (&saturday, "2027-03-01T00:00:00Z", Some("2027-03-06T02:00:00Z")),
            (&saturday, "2027-03-06T04:00:00Z", Some("2027-03-13T03:00:00Z")),
            (&vec![window("0 2 * * SUN", "4h", "UTC")], "2027-03-01T00:00:00Z", Some("2027-03-14T02:00:00Z")),
        ] {
            let calendar =
                Calendar { windows: windows.clone(), freezes: serde_json::from_value(freezes.clone()).unwrap() };
            let opening = next_common_opening(&[&calendar], now.parse().unwrap()).unwrap();
            assert_eq!(opening.map(|opening| opening.timestamp().to_string()).as_deref(), expected, "{now}");
        }
    }

    #[test]
    fn a_window_keeps_its_local_time_and_its_length_when_the_clocks_change() {
        // Berlin's clocks go from 02:00 to 03:00 on 28 March 2027, and from 03:00 back to 02:00 on 31 October.
        for (schedule, now, expected) in [
            ("0 2 * * SAT", "2027-03-27T00:59:59.9Z", Some("2027-03-27T01:00:00Z")),
            ("0 2 * * SAT", "2027-03-27T01:00:00Z", None),
            ("0 2 * * SAT", "2027-03-27T02:59:59.9Z", None),
            ("0 2 * * SAT", "2027-03-27T03:00:00Z", Some("2027-04-03T00:00:00Z")),
            ("30 2 * * SUN", "2027-03-27T12:00:00Z", Some("2027-03-28T01:00:00Z")),
            ("30 2 * * SUN", "2027-03-28T02:59:00Z", None),
            ("0 1 * * SUN", "2027-03-28T01:59:00Z", None),
            ("0 1 * * SUN", "2027-03-28T02:00:00Z", Some("2027-04-03T23:00:00Z")),
            ("30 2 * * SUN", "2027-10-30T12:00:00Z", Some("2027-10-31T00:30:00Z")),
            ("30 2 * * SUN", "2027-10-31T02:29:00Z", None),
            ("30 2 * * SUN", "2027-10-31T02:31:00Z", Some("2027-11-07T01:30:00Z")),
            ("30 2 * * SUN", "2027-10-31T03:15:00Z", Some("2027-11-07T01:30:00Z")),
        ] {
            let windows = [window("0 0 1 1 *", "1h", "UTC"), window(schedule, "2h", "Europe/Berlin")];
            let opening = next_opening(&windows, now.parse().unwrap()).unwrap();
            assert_eq!(
                opening.map(|opening| opening.timestamp().to_string()).as_deref(),
                expected,
                "{schedule} at {now}"
            );
        }
        assert_eq!(next_opening(&[], Timestamp::now()), Ok(None));
    }

    #[test]
    fn a_window_that_cannot_open_is_named() {
        for (window, cause) in [
            (window("0 0 2 * * SAT", "1h", "UTC"), "is not a schedule"),
            (window("0 2 30 2 *", "1h", "UTC"), "never comes"),
            (window("0 2 * * *", "0s", "UTC"), "is not a duration"),
            (window("0 2 * * *", "1h", "Berlin"), "is not a time zone"),
        ] {
            let message = next_opening(&[window], Timestamp::now()).unwrap_err().message;
            assert!(message.starts_with("windows[0]") && message.contains(cause), "{message}");
        }
    }
}
