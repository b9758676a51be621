//! Posed pictures.

use gradiance::volume::Aabb;
use gradiance_io::Photograph;

/// Neither list is empty.
pub struct Shots {
    pub training: Vec<Photograph>,
    pub unseen: Vec<Photograph>,
    /// Where the subject is expected.
    pub bounds: Aabb,
}
