//! What memory each recording uses, so that none is replayed on memory that has been freed.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

/// An allocation, which must be handed back to its device.
pub(super) struct Memory {
    pub start: *mut u8,
    pub bytes: usize,
    /// Present if an allocator supplied it.
    pub owner: Option<Box<dyn Any + Send + Sync>>,
}

// SAFETY: it owns plain bytes, and every pool is thread-safe.
unsafe impl Send for Memory {}
// SAFETY: shared, it only hands out its address.
unsafe impl Sync for Memory {}

#[derive(Default)]
pub(super) struct Ledger {
    /// The addresses at which its calls' views start.
    used: BTreeSet<usize>,
    /// The starts of what was allocated while it was being recorded.
    own: BTreeSet<usize>,
    /// Those of its own allocations that no tensor holds.
    idle: Vec<Memory>,
    /// Memory that it uses, and does not own, has been freed.
    pub has_lost_memory: bool,
}

impl Ledger {
    pub fn note_use(&mut self, address: *mut u8) {
        self.used.insert(address.addr());
    }

    pub fn adopt(&mut self, memory: &Memory) {
        self.own.insert(memory.start.addr());
    }

    /// The smallest idle allocation that holds `bytes`, and wastes at most as many. An allocator's may be of any type,
    /// and so are not reused.
    pub fn reuse(&mut self, bytes: usize) -> Option<Memory> {
        let fits =
            |(_, memory): &(usize, &Memory)| memory.owner.is_none() && (bytes..=2 * bytes).contains(&memory.bytes);
        let (place, _) = self.idle.iter().enumerate().filter(fits).min_by_key(|(_, memory)| memory.bytes)?;
        Some(self.idle.swap_remove(place))
    }

    pub fn into_idle(self) -> Vec<Memory> {
        self.idle
    }
}

/// A device's ledgers, by number.
#[derive(Default)]
pub(super) struct Ledgers {
    pub open: BTreeMap<u64, Ledger>,
    opened: u64,
}

impl Ledgers {
    pub fn open_new(&mut self) -> u64 {
        self.opened += 1;
        self.open.insert(self.opened, Ledger::default());
        self.opened
    }

    /// Takes memory that its tensor has let go of, and gives it back unless a recording owns it.
    pub fn release(&mut self, memory: Memory) -> Option<Memory> {
        let span = memory.start.addr()..memory.start.addr() + memory.bytes;
        let mut owner = None;
        for ledger in self.open.values_mut() {
            if ledger.own.contains(&span.start) {
                owner = Some(ledger);
            } else if ledger.used.range(span.clone()).next().is_some() {
                ledger.has_lost_memory = true;
            }
        }
        let Some(owner) = owner else { return Some(memory) };
        owner.idle.push(memory);
        None
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::without_provenance_mut;

    use super::*;

    fn memory(start: usize, bytes: usize) -> Memory {
        Memory { start: without_provenance_mut(start), bytes, owner: None }
    }

    #[test]
    fn only_freeing_what_a_recording_uses_and_does_not_own_spoils_it() {
        let mut ledgers = Ledgers::default();
        let [first, second] = [(); 2].map(|()| ledgers.open_new());
        ledgers.open.get_mut(&first).unwrap().adopt(&memory(100, 50));
        ledgers.open.values_mut().for_each(|ledger| ledger.note_use(without_provenance_mut(120)));
        let losses = |ledgers: &Ledgers| [first, second].map(|number| ledgers.open[&number].has_lost_memory);

        assert!(ledgers.release(memory(20, 100)).is_some());
        assert_eq!(losses(&ledgers), [false, false]);
        assert!(ledgers.release(memory(100, 50)).is_none());
        assert_eq!(losses(&ledgers), [false, true]);

        let owner = ledgers.open.get_mut(&first).unwrap();
        assert_eq!([51, 24, 25, 25].map(|bytes| owner.reuse(bytes).is_some()), [false, false, true, false]);
    }
}
