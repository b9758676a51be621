//! The twin of each side: the same edge, as a side of the one other triangle on it.
//!
//! Of a triangle that is listed twice either copy may be chosen, which changes no walk.

use crate::buffer::Output;
use crate::gpu::atomic;
use crate::kernel::ItemKernel;
use crate::raster::antialias::EdgeTable;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TwinTable {
    /// As [`InsertEdges`](crate::raster::InsertEdges) left it. [`FindTwins`] turns each owner in `wings` into a twin, or -1.
    pub edges: EdgeTable,
    /// Zeroed, one for each side: if it is an owner, its twin plus 1.
    pub offers: Output<u32>,
}

impl TwinTable {
    /// A side's owner, and whether they belong to different triangles, if the edge has at most two.
    ///
    /// # Safety
    /// The side must be in range, and its owner not yet replaced.
    #[inline(always)]
    unsafe fn owner(&self, side: usize) -> Option<(usize, bool)> {
        let EdgeTable { mesh, other_apexes, wings, .. } = self.edges;
        // SAFETY: the caller's contract, and an owner is a side.
        unsafe {
            let owner = usize::try_from(wings.read(side)).ok()?;
            (other_apexes.read(owner) != u32::MAX).then(|| (owner, mesh.indices.read(side) != mesh.indices.read(owner)))
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct OfferTwins(pub TwinTable);

impl ItemKernel for OfferTwins {
    fn items(&self) -> usize {
        self.0.offers.count()
    }

    #[inline(always)]
    unsafe fn item(&self, side: usize) {
        // SAFETY: the side and its owner are in range, and all accesses to the offers are atomic.
        unsafe {
            if let Some((owner, true)) = self.0.owner(side) {
                atomic::max_u32(self.0.offers.address(owner, 1), side as u32 + 1);
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FindTwins(pub TwinTable);

impl ItemKernel for FindTwins {
    fn items(&self) -> usize {
        self.0.offers.count()
    }

    #[inline(always)]
    unsafe fn item(&self, side: usize) {
        // SAFETY: the side is in range and this item's, and its owner is in range.
        unsafe {
            let twin = match self.0.owner(side) {
                Some((owner, true)) => owner as i32,
                Some((owner, false)) => self.0.offers.read(owner).wrapping_sub(1) as i32,
                None => -1,
            };
            self.0.edges.wings.write(side, twin);
        }
    }
}
