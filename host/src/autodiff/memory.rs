//! The tensors that variables share, the windows through which they see them, and the check that they are unchanged.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, RwLock, RwLockReadGuard, TryLockError, TryLockResult};

use crate::error::require;
use crate::tensor::{AnyTensor, AnyView, Layout, RawView};
use crate::{Device, Error, Result};

/// A number that no earlier call has given, and greater than theirs.
pub(super) fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

#[derive(Debug)]
struct Memory {
    id: u64,
    keeps_gradient: AtomicBool,
    tensor: RwLock<AnyTensor>,
    /// Counts the writes, any of which may change the shape. It changes only under the write lock.
    version: AtomicU64,
}

/// A part of a dense tensor, and equally of its gradient. It holds an element twice only along a stride of 0.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub layout: Layout,
    /// In scalars.
    pub offset: usize,
}

impl Window {
    /// `whole` must be dense, and have as many scalars as the tensor that the window was made for.
    pub fn onto<'a>(&self, whole: RawView<'a>) -> RawView<'a> {
        whole.part((self.layout, self.offset))
    }

    fn repeating_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.layout.shape.len()).filter(|&axis| self.layout.strides[axis] == 0 && self.layout.shape[axis] > 1)
    }

    pub fn repeats(&self) -> bool {
        self.repeating_axes().next().is_some()
    }

    /// With size 1 along each axis that repeats.
    pub fn without_repeats(&self) -> Result<Self> {
        let layout = self.repeating_axes().try_fold(self.layout, |layout, axis| Ok(layout.slice(axis, ..1)?.0))?;
        Ok(Self { layout, ..*self })
    }
}

/// A shared tensor, or a part of one.
#[derive(Clone)]
pub(super) struct Shared {
    memory: Arc<Memory>,
    window: Option<Arc<Window>>,
    /// The version that it stands for, which a window always has. Without one it follows the writes.
    version: Option<u64>,
}

/// A [`Shared`] that nothing writes meanwhile.
pub(super) struct Locked<'a> {
    shared: &'a Shared,
    tensor: RwLockReadGuard<'a, AnyTensor>,
}

/// Locks are never waited for, so that a misuse is an error and not a hang. A panic leaves a tensor valid.
fn unless_busy<G>(attempt: TryLockResult<G>, op: &'static str, argument: &'static str) -> Result<G> {
    match attempt {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => {
            let found = format_args!("both read and written");
            Err(Error::argument(op, argument, found, "its `Reading` to be dropped, or its `update` to end, first"))
        }
    }
}

pub(super) fn require_current(op: &'static str, argument: &'static str, is_current: bool) -> Result<()> {
    let found = format_args!("from before its parameter was stepped or written");
    require(op, argument, found, is_current, "one that has been computed since")
}

impl Shared {
    pub fn new(tensor: AnyTensor) -> Self {
        let memory = Arc::new(Memory {
            id: next_number(),
            keeps_gradient: false.into(),
            tensor: tensor.into(),
            version: 0.into(),
        });
        Self { memory, window: None, version: None }
    }

    pub fn id(&self) -> u64 {
        self.memory.id
    }

    pub fn is_whole(&self) -> bool {
        self.window.is_none()
    }

    pub fn keep_gradient(&self) {
        self.memory.keeps_gradient.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn lock(&self, op: &'static str, argument: &'static str) -> Result<Locked<'_>> {
        let lock = Locked { shared: self, tensor: unless_busy(self.memory.tensor.try_read(), op, argument)? };
        require_current(op, argument, self.version.is_none_or(|version| version == lock.version()))?;
        Ok(lock)
    }

    /// Makes it stand for the present contents alone.
    pub fn pin(&mut self) {
        self.version.get_or_insert(self.memory.version.load(Relaxed));
    }

    pub fn require_unread(&self, op: &'static str, argument: &'static str) -> Result<()> {
        unless_busy(self.memory.tensor.try_write(), op, argument).map(drop)
    }

    /// Changes or replaces the whole tensor.
    pub fn write<R>(&self, op: &'static str, change: impl FnOnce(&mut AnyTensor) -> Result<R>) -> Result<R> {
        let mut tensor = unless_busy(self.memory.tensor.try_write(), op, "self")?;
        self.memory.version.fetch_add(1, Relaxed);
        change(&mut tensor)
    }

    /// The tensor, if this is all of it and its only holder.
    pub fn into_tensor(self) -> Result<AnyTensor, Self> {
        if !self.is_whole() {
            return Err(self);
        }
        let memory = Arc::try_unwrap(self.memory).map_err(|memory| Self { memory, ..self })?;
        Ok(memory.tensor.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()))
    }
}

impl Locked<'_> {
    pub fn id(&self) -> u64 {
        self.shared.id()
    }

    pub fn version(&self) -> u64 {
        self.shared.memory.version.load(Relaxed)
    }

    pub fn keeps_gradient(&self) -> bool {
        self.shared.memory.keeps_gradient.load(Relaxed)
    }

    pub fn device(&self) -> &Device {
        self.tensor.device()
    }

    pub fn whole(&self) -> AnyView<'_> {
        self.tensor.view()
    }

    pub fn window(&self) -> Option<&Window> {
        self.shared.window.as_deref()
    }

    #[inline(always)]
    pub fn view(&self) -> AnyView<'_> {
        match self.window() {
            Some(window) => AnyView(window.onto(self.whole().0)),
            None => self.whole(),
        }
    }

    /// `rearrange` must give a part of the layout that it gets, and the offset of that part within it.
    pub fn rearranged(&self, rearrange: impl FnOnce(Layout) -> Result<(Layout, usize)>) -> Result<Shared> {
        let (layout, offset) = rearrange(self.view().0.layout)?;
        let offset = self.window().map_or(0, |window| window.offset).wrapping_add(offset);
        let window = Some(Arc::new(Window { layout, offset }));
        Ok(Shared { memory: self.shared.memory.clone(), window, version: Some(self.version()) })
    }
}
