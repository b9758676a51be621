//! Tensors, and the views that borrow them. Whatever reads or writes their elements runs a kernel, and is in `call`.

mod any;
#[cfg(feature = "cust")]
mod cust;
mod element;
mod grad;
mod layout;
mod owned;
mod raw;
mod shape;
mod view;
mod view_mut;

pub use any::{AnyGrad, AnyTensor, AnyView, AnyViewMut};
pub use element::{Element, ElementType, Float, HostElement, Scalar, Storage, Triangle};
pub use grad::Grad;
pub(crate) use layout::Layout;
pub use owned::Tensor;
pub(crate) use raw::{RawView, shape_of_slice};
pub(crate) use shape::MAX_RANK;
pub use shape::Shape;
pub use view::View;
pub use view_mut::ViewMut;
