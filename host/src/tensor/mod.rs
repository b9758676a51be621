//! Tensors, and the views that borrow them.

mod element;
mod layout;
mod owned;
mod raw;
mod shape;
mod view;
mod view_mut;

pub use element::{Element, Float, HostElement, Scalar, Storage, Triangle};
pub use owned::Tensor;
pub(crate) use raw::RawView;
pub(crate) use shape::MAX_RANK;
pub use shape::Shape;
pub use view::View;
pub use view_mut::ViewMut;

pub(crate) use element::Kind;
