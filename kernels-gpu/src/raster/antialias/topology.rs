//! The wing of each edge: the far corner of the one other triangle on it.
//!
//! Side `3 t + k` is the edge of triangle `t` opposite its corner `k`, its apex. The first side of an edge to reach
//! the hash table becomes its owner, and the others leave their apexes with it. Which side that is varies between
//! runs, but the wings do not.

use crate::buffer::Output;
use crate::gpu::atomic;
use crate::kernel::ItemKernel;
use crate::raster::scene::Mesh;

/// Past any vertex: no wing, no owner, or more than two apexes.
const NONE: u32 = u32::MAX;
/// The table holds side numbers, and must have twice as many slots as there are sides.
pub const MAX_TOPOLOGY_TRIANGLES: usize = 1 << 29;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct EdgeTable {
    /// Without positions.
    pub mesh: Mesh,
    /// Zeroed, at least two for each side: an owner plus 1.
    pub slots: Output<u32>,
    /// Zeroed, one for each side: if it is an owner, the apex that is not its own, plus 1.
    pub other_apexes: Output<u32>,
    /// One for each side: its owner after [`InsertEdges`], and its wing or -1 after [`FindWings`].
    pub wings: Output<i32>,
}

impl EdgeTable {
    /// The ends of a side in ascending order, and its apex, if its triangle is valid.
    ///
    /// # Safety
    /// The side must be in range.
    #[inline(always)]
    unsafe fn side(&self, side: u32) -> Option<([u32; 2], u32)> {
        // SAFETY: the caller passes a side in range.
        let [a, b, c] = unsafe { self.mesh.vertices_of(side / 3)? };
        let (apex, from, to) = match side % 3 {
            0 => (a, b, c),
            1 => (b, c, a),
            _ => (c, a, b),
        };
        Some(([from.min(to), from.max(to)], apex))
    }

    /// Enters a side, and returns its owner.
    ///
    /// # Safety
    /// The side must be in range, and the table have been cleared and hold two slots for each side.
    #[inline(always)]
    unsafe fn insert(&self, side: u32, ends @ [low, high]: [u32; 2], apex: u32) -> u32 {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let spread = (u64::from(high) << 32 | u64::from(low)).wrapping_mul(GOLDEN_RATIO);
        let hash = (spread ^ spread >> 32).wrapping_mul(GOLDEN_RATIO) >> 32;
        let mut slot = ((hash * self.slots.count() as u64) >> 32) as usize;
        // SAFETY: slots are in range and hold sides, and all accesses are atomic. At least half of the slots stay
        // free, so the loop ends.
        unsafe {
            loop {
                let Some(owner) = atomic::compare_and_swap_u32(self.slots.address(slot, 1), 0, side + 1).checked_sub(1)
                else {
                    return side;
                };
                if let Some((owner_ends, owner_apex)) = self.side(owner)
                    && (owner_ends[0] == ends[0]) & (owner_ends[1] == ends[1])
                {
                    if apex != owner_apex {
                        let other = self.other_apexes.address(owner as usize, 1);
                        let before = atomic::compare_and_swap_u32(other, 0, apex + 1);
                        if before != 0 && before != apex + 1 {
                            atomic::max_u32(other, NONE);
                        }
                    }
                    return owner;
                }
                slot = if slot + 1 == self.slots.count() { 0 } else { slot + 1 };
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct InsertEdges(pub EdgeTable);

impl ItemKernel for InsertEdges {
    fn items(&self) -> usize {
        self.0.wings.count()
    }

    #[inline(always)]
    unsafe fn item(&self, side: usize) {
        let table = &self.0;
        // SAFETY: the side is in range and this item's.
        unsafe {
            let owner = table.side(side as u32).map_or(NONE, |(ends, apex)| table.insert(side as u32, ends, apex));
            table.wings.write(side, owner as i32);
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FindWings(pub EdgeTable);

impl ItemKernel for FindWings {
    fn items(&self) -> usize {
        self.0.wings.count()
    }

    #[inline(always)]
    unsafe fn item(&self, side: usize) {
        let EdgeTable { mesh, other_apexes, wings, .. } = self.0;
        // SAFETY: the side is in range and this item's, and an owner is a side.
        unsafe {
            let Ok(owner) = usize::try_from(wings.read(side)) else { return };
            let apex = mesh.indices.read(side);
            let owner_apex = mesh.indices.read(owner);
            let other = other_apexes.as_input().read(owner);
            let wing = if apex == owner_apex { other.wrapping_sub(1) as i32 } else { owner_apex };
            wings.write(side, if other == NONE { -1 } else { wing });
        }
    }
}
