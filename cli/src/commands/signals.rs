//! Noticing Ctrl-C, and the SIGTERM by which a scheduler or a container ends a job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// A later signal ends the process at once. An earlier one does not, since `timeout` sends its one signal twice.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct StopRequest(Arc<AtomicUsize>);

impl StopRequest {
    /// SIGHUP is left alone, so that `nohup` works.
    pub fn listen() -> io::Result<Self> {
        let status = Arc::new(AtomicUsize::new(0));
        let is_overdue = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, 128 + signal, is_overdue.clone())?;
            flag::register_usize(signal, status.clone(), 128 + signal as usize)?;
        }
        let request = Self(status.clone());
        thread::Builder::new().spawn(move || {
            while request.status().is_none() {
                thread::sleep(PATIENCE / 10);
            }
            thread::sleep(PATIENCE * 9 / 10);
            is_overdue.store(true, Ordering::Relaxed);
        })?;
        Ok(Self(status))
    }

    /// Once a signal has come: what a shell reports for a program that it ended.
    pub fn status(&self) -> Option<u8> {
        Some(self.0.load(Ordering::Relaxed) as u8).filter(|&status| status != 0)
    }
}
