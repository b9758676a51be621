//! Noticing Ctrl-C, and the SIGTERM by which a scheduler or a container ends a job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, process, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// A later signal ends the process at once. An earlier one does not, since `timeout` sends its one signal twice.
const PATIENCE: Duration = Duration::from_secs(1);

/// The number of the last signal, or 0.
pub struct StopRequest(Arc<AtomicUsize>);

impl StopRequest {
    /// SIGHUP is left alone, so that `nohup` works.
    pub fn listen() -> io::Result<Self> {
        let received = Arc::new(AtomicUsize::new(0));
        let is_overdue = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, is_overdue.clone())?;
            flag::register_usize(signal, received.clone(), signal as usize)?;
        }
        let request = Self(received.clone());
        thread::Builder::new().spawn(move || {
            while !request.has_come() {
                thread::sleep(PATIENCE / 10);
            }
            thread::sleep(PATIENCE * 9 / 10);
            is_overdue.store(true, Ordering::Relaxed);
        })?;
        Ok(Self(received))
    }

    pub fn has_come(&self) -> bool {
        self.0.load(Ordering::Relaxed) != 0
    }

    /// Ends the process by the signal, if one has come. After a mere exit status, a shell would go on with its script.
    pub fn obey(&self) -> io::Result<()> {
        match self.0.load(Ordering::Relaxed) as i32 {
            0 => Ok(()),
            // A container's first process cannot be ended by its own signal.
            signal if process::id() == 1 => process::exit(128 + signal),
            signal => low_level::emulate_default_handler(signal),
        }
    }
}
