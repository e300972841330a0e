//! What an installation's status says while a watch that it relies on is down.

use super::build::Report;
use crate::{api::Reason, context::Summary, problem::Problem};

/// The report of a pass that did nothing, since its spec or its inventory may be out of date.
pub fn halted(failure: Problem, summary: &Summary) -> Report {
    let reason = if summary.status.revision.is_some() { Reason::RepairFailed } else { Reason::ClusterUnreachable };
    Problem::new(reason, format!("nothing is upgraded or repaired: {failure}")).into()
}

/// The failure takes the place of success, and is added to anything else. Passes then come on a timer.
pub fn impaired(mut report: Report, failure: Problem) -> Report {
    report.retry = report
        .retry
        .filter(|reason| crate::controller::installation::schedule::delays(*reason).is_some())
        .or(Some(failure.reason));
    report.state = report.state.map(|state| match state.reason {
        Reason::Installed => failure,
        reason => Problem::new(reason, format!("{}; also {failure}", state.message)),
    });
    report
}

#[cfg(test)]
mod tests {
    use super::{Reason::*, *};

    #[test]
    fn a_failing_watch_ends_ready_and_hides_no_other_trouble() {
        for (reason, expected, message, retry) in [
            (Installed, Forbidden, "cannot watch", Forbidden),
            (ApprovalRequired, ApprovalRequired, "so it is; also cannot watch", Forbidden),
            (Progressing, Progressing, "so it is; also cannot watch", Progressing),
        ] {
            let report = impaired(Problem::new(reason, "so it is").into(), Problem::new(Forbidden, "cannot watch"));
            assert_eq!((report.state, report.retry), (Some(Problem::new(expected, message)), Some(retry)));
        }
    }
}
