//! COLMAP's sparse models, binary and text.

mod assemble;
mod binary;
mod records;
mod text;

pub(super) use assemble::{FILES, is_model, picture_folder, read};
