//! A tape: write the forward pass, and [`Var::backward`] gives every gradient.
//!
//! ```
//! use gradiance::autodiff::{Adam, Group, Parameter, Var};
//! use gradiance::shading::Lambert;
//! use gradiance::{Device, Vec3};
//! let cpu = Device::cpu();
//! let normals = Var::from(cpu.upload(&[Vec3::X, Vec3::Y, Vec3::Z], [3])?);
//! let truth = Vec3::new(0.48, 0.6, 0.64);
//! let seen = Lambert::of(&normals, cpu.full(truth, [1])?).run()?;
//! let light = Parameter::new(cpu.full(Vec3::ONE, [1])?);
//! let mut adam = Adam::new([Group::new(0.02).with(&light)])?;
//! for _ in 0..300 {
//!     let error = Lambert::of(&normals, &light).run()? - &seen;
//!     adam.step(&(&error * &error).sum().backward()?)?;
//! }
//! assert!(light.item()?.abs_diff_eq(truth, 1e-2));
//! # Ok::<(), gradiance::Error>(())
//! ```
//!
//! # Calling operators
//! `Op::of(..)` takes the fields of `OpInputs` in their order, the setters are those of `Op`, and [`Call::run`] computes
//! the outputs. Several come as a struct with the fields of `OpOutputs`. The tape keeps what it reads, so it takes:
//!
//! | For | Any of |
//! |---|---|
//! | `View<T>` | `&Var<T>`, `&Parameter<T>`, `Var<T>`, `Tensor<T>` |
//! | `&[View<T>]` | `&[Var<T>]`, `&Vec<Var<T>>` |
//! | `&Plan` | `&Arc<Plan>` |
//! | [`Levels`](crate::sampling::Levels) | `Levels::Full`, `Levels::UpTo`, `&Arc<MipChain<T>>`, or a list of variables |
//! | A number, a choice, sizes | Itself |
//!
//! State that an operator can save for its backward pass is saved. To read the gradient of an inner value, call
//! [`Var::keep_grad`]; for an input that only receives a gradient, pass a [`Parameter`] of that shape.
//!
//! There is no tape object. A variable holds the calls that led to it, until a backward pass has gone through them or
//! it is dropped. The tape itself never waits for the GPU, so a step whose operators do not wait can be
//! [recorded](Adam::advance).
//!
//! # Errors
//! Arithmetic and rearranging return a variable, not a `Result`. If one fails, the variable carries the error to the
//! first call that does return a `Result`. Besides the operators' own errors, these are refused:
//! - a variable that depends on a parameter, at an input or from an output that has no gradient: [detach](Var::detach) it;
//! - a second backward pass through the same call;
//! - a slice of a parameter, a call on it or its gradient, once the parameter has been stepped or written.

mod adam;
mod arithmetic;
mod backward;
mod call;
mod custom;
mod functions;
mod gradients;
mod graph;
mod group;
mod join;
mod memory;
mod operands;
mod rearrange;
mod var;

pub use adam::{Adam, Moments};
pub use backward::Objective;
pub use call::{Call, Produced, Vars};
pub use gradients::Gradients;
pub use graph::no_grad;
pub use group::Group;
pub use operands::Operands;
pub use var::{AnyVar, Parameter, Reading, Var};
