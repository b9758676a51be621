//! Refusing pictures that would not fit in the host's memory.

use anyhow::{Error, Result};
use gradiance::camera::Pinhole;
use gradiance_io::require_memory;

pub fn require_pictures(count: usize, Pinhole { width, height, .. }: Pinhole, bytes_per_pixel: usize) -> Result<()> {
    let bytes = [width, height, bytes_per_pixel].into_iter().fold(count, usize::saturating_mul);
    require_memory(bytes as u64, format_args!("pictures of {width} × {height}")).map_err(Error::from_boxed)
}
