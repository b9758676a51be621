//! The tape itself: each value holds the entry that made it, and each entry its inputs.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};

use super::memory::{Locked, Shared, next_number};
use crate::device::thread_state::{IS_TRACKING, with_value};
use crate::operator::{AnyTensor, AnyView, Arguments, Operator, Place, Room, Value};
use crate::{Device, Result};

thread_local! {
    static ROOM: Cell<Room> = const { Cell::new(Vec::new()) };
}

/// Runs `work` with nothing put on the tape by this thread: all that it computes is constant.
///
/// With rayon, call it within each job and not around a parallel iterator, whose jobs run on this thread or on others.
pub fn no_grad<R>(work: impl FnOnce() -> R) -> R {
    with_value(&IS_TRACKING, false, work)
}

#[derive(Clone)]
pub(super) enum Origin {
    Constant,
    Parameter,
    Entry(Arc<Entry>),
}

#[derive(Clone)]
pub(super) struct Node {
    pub value: Shared,
    pub origin: Origin,
}

impl Node {
    pub fn constant(value: Shared) -> Self {
        Self { value, origin: Origin::Constant }
    }

    pub fn has_gradient(&self) -> bool {
        !matches!(self.origin, Origin::Constant)
    }

    /// Whether a call on it goes on the tape now.
    pub fn is_tracked(&self) -> bool {
        self.has_gradient() && IS_TRACKING.get()
    }
}

/// An argument that is not one tensor.
#[derive(Clone)]
pub(super) enum Setting {
    Plain(Value<'static>),
    Prepared(Arc<dyn Any + Send + Sync>),
    /// The inputs of this name.
    List,
}

pub(super) type Inputs = Vec<(Place, Node)>;
pub(super) type Settings = Vec<(&'static str, Setting)>;

/// From the inputs and the upstream gradient to the gradient of each input.
pub(super) type CustomRule = Box<dyn FnOnce(&[AnyView<'_>], AnyView<'_>) -> Result<Vec<AnyTensor>> + Send>;

pub(super) enum Rule {
    Operator(&'static Operator, Settings),
    /// The output is a copy of the one input.
    Copy,
    Custom(CustomRule),
}

/// What the backward pass of one call needs.
pub(super) struct Record {
    pub inputs: Inputs,
    /// The ids alone, so that an output lives no longer than its users.
    pub outputs: Vec<(Place, u64)>,
    pub rule: Rule,
}

pub(super) struct Entry {
    pub op: &'static str,
    /// Greater than that of every entry that it depends on.
    pub order: u64,
    /// The backward pass takes it, which frees the inputs.
    record: Mutex<Option<Record>>,
}

impl Entry {
    pub fn new(op: &'static str, mut record: Record) -> Arc<Self> {
        record.inputs.iter_mut().for_each(|(_, input)| input.value.pin());
        Arc::new(Self { op, order: next_number(), record: Mutex::new(Some(record)) })
    }

    pub fn take(&self) -> Option<Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Drop for Entry {
    /// A loop, since a long chain would overflow the stack if each entry dropped the one before.
    fn drop(&mut self) {
        let record = self.record.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        let mut inputs = record.map(|record| record.inputs).unwrap_or_default();
        while let Some((_, input)) = inputs.pop() {
            if let Origin::Entry(entry) = input.origin {
                inputs.extend(
                    Arc::into_inner(entry).and_then(|last| last.take()).into_iter().flat_map(|record| record.inputs),
                );
            }
        }
    }
}

pub(super) fn lock_all<'a>(op: &'static str, inputs: &'a Inputs) -> Result<Vec<Locked<'a>>> {
    let mut locks = Vec::with_capacity(inputs.len());
    for (place, input) in inputs {
        locks.push(input.value.lock(op, place.name)?);
    }
    Ok(locks)
}

/// Runs `pass` on the call that these make up. `locks` are those of `inputs`.
pub(super) fn with_arguments<'a, R>(
    operator: &'static Operator,
    device: &'a Device,
    inputs: &Inputs,
    locks: &'a [Locked<'_>],
    settings: &'a Settings,
    pass: impl FnOnce(&Arguments<'a>) -> Result<R>,
) -> Result<R> {
    let mut arguments = Arguments::new_in(operator, device, ROOM.try_with(Cell::take).unwrap_or_default());
    set_all(&mut arguments, inputs, locks, settings)?;
    let result = pass(&arguments);
    // It fails only while the thread ends.
    let _ = ROOM.try_with(|room| room.set(arguments.into_room()));
    result
}

fn set_all<'a>(
    arguments: &mut Arguments<'a>,
    inputs: &Inputs,
    locks: &'a [Locked<'_>],
    settings: &'a Settings,
) -> Result<()> {
    let is_list = |name| settings.iter().any(|(own, setting)| matches!(setting, Setting::List) && *own == name);
    let named = || inputs.iter().map(|(place, _)| place.name).zip(locks);
    for (position, (name, lock)) in named().enumerate().filter(|(_, (name, _))| !is_list(*name)) {
        arguments.set_tensor(position, name, || lock.view())?;
    }
    for (name, setting) in settings {
        let value = match setting {
            Setting::Plain(value) => value.clone(),
            Setting::Prepared(prepared) => Value::Prepared(&**prepared),
            Setting::List => {
                Value::Tensors(named().filter(|(own, _)| own == name).map(|(_, lock)| lock.view()).collect())
            }
        };
        arguments.set(name, value)?;
    }
    Ok(())
}
