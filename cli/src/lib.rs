//! The trainers behind the `gradiance` command.
//!
//! [`fit`] holds what every trainer shares, [`splat`] the one for Gaussian splats, [`field`] the one for radiance fields,
//! and [`mesh`] the one for meshes. None of them prints.
//!
//! # Examples
//! ```
//! use gradiance_cli::fit::{Capture, Trainer, judge, train};
//! use gradiance_cli::splat::{SplatOptions, SplatTrainer};
//! use std::ops::ControlFlow;
//!
//! let capture = Capture::built_in(16, false)?;
//! let mut trainer = SplatTrainer::new(&gradiance::Device::cpu(), &capture, SplatOptions::default(), 20, 0)?;
//! train(&mut trainer, |_, progress| {
//!     println!("step {} of {}", progress.step, progress.steps);
//!     Ok(ControlFlow::Continue(()))
//! })?;
//! let photograph = &capture.held_out[0];
//! let picture = trainer.render(&photograph.camera, capture.background())?;
//! assert!(judge(picture.view(), photograph, capture.background())?.psnr > 10.0);
//! # Ok::<(), anyhow::Error>(())
//! ```

// For this crate's binary and tests. It is no part of the API.
#[doc(hidden)]
pub mod commands;
pub mod field;
pub mod fit;
pub mod mesh;
pub mod splat;
