//! A controller that is killed at chosen points and started again, as a kubelet would.

use crate::support::*;

pub struct Controller {
    process: Option<Process>,
    proxy: Proxy,
}

impl Controller {
    /// It is down until the first `revive`.
    pub fn new(lab: &Lab) -> Self {
        Self { process: None, proxy: Proxy::start(lab) }
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// The proxy lets this many writes through and then answers nothing, so that `revive` kills at exactly that point.
    pub fn kill_after_writes(&mut self, writes: usize) {
        self.proxy.mischief.lock().writes_left.get_or_insert(writes);
    }

    /// Calls off a kill that is not due yet.
    pub fn spare(&mut self) {
        self.proxy.mischief.lock().writes_left.take_if(|left| *left > 0);
    }

    /// Carries out a kill that is due, and starts a process if none runs. Returns whether a kill was due.
    pub fn revive(&mut self, lab: &Lab) -> bool {
        let due = self.proxy.mischief.lock().writes_left == Some(0);
        if due {
            self.kill();
            self.proxy.mischief.lock().writes_left = None;
        }
        let process = self.process.get_or_insert_with(|| {
            // Otherwise each restart would wait for the Lease to expire.
            lab.send("DELETE", "lease $-sys/", "", "json", &Value::Null).unwrap();
            // A busy machine can stall the API server for longer than the default lets a leader live.
            lab.spawn("proxied", &["--lease-duration=45s"])
        });
        assert_eq!(process.child.try_wait().unwrap(), None, "the controller ended by itself");
        due
    }
}
