//! Every operator by name: its schema, and its passes over untyped views.
//!
//! This is for adapters, tapes and tests, which should serve all operators without naming any. [`operators`](crate::operators)
//! lists them. The typed API of each family is simpler for all other uses.
//!
//! ```
//! use gradiance::operator::{AnyGrad, Arguments};
//! use gradiance::{Device, Vec3};
//! let cpu = Device::cpu();
//! let dot = gradiance::find_operator("dot")?;
//! assert_eq!(dot.schema.grads, ["x", "y"]);
//!
//! // A vector may also be a last axis of scalars.
//! let (x, y) = (cpu.full(Vec3::ONE, [1])?, cpu.upload(&[1.0, 2.0, 3.0], [1, 3])?);
//! let call = Arguments::new(dot, &cpu).with("x", x.view())?.with("y", y.view())?;
//! let value = call.forward()?.tensors.remove(0).1;
//! assert_eq!(value.view().typed::<f32>()?.item()?, 6.0);
//!
//! let mut d_x = x.zeros_like()?;
//! call.backward(vec![("value".into(), value.view())], vec![("x".into(), AnyGrad::set(d_x.view_mut()))])?;
//! assert_eq!(d_x.item()?, Vec3::new(6.0, 12.0, 18.0));
//! # Ok::<(), gradiance::Error>(())
//! ```

#[macro_use]
mod declare;
#[macro_use]
mod declare_bound;
#[macro_use]
mod declare_fields;
#[macro_use]
mod declare_map;
#[macro_use]
mod value;

mod arguments;
mod bound;
mod fields;
mod per_level;
mod schema;

pub use arguments::{Arguments, Described, Operator};
pub(crate) use arguments::{Inputs, Passes, Reader, Room};
pub use bound::{Bound, Operand, Received, Receiver, Returns};
pub(crate) use fields::{Fields, Results, Untyped, name_of};
pub use fields::{Outputs, Place};
pub(crate) use per_level::PerLevel;
pub use schema::{Output, Parameter, Role, Schema};
pub(crate) use value::Prepared;
pub use value::{Argument, Kind, Value};

pub use crate::device::{Allocation, Allocator, ScalarType};
pub use crate::tensor::{AnyGrad, AnyTensor, AnyView, AnyViewMut, ElementType};
