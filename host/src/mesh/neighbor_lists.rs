//! Sorting edges by their ends, on the host.

use crate::Result;
use crate::host_memory::host_zeros;

/// Vertex `v` is joined to `list[starts[v]..starts[v + 1]]`, which rises. Starts wrap if the list passes 2³¹.
pub(super) struct NeighborLists {
    pub starts: Vec<i32>,
    pub list: Vec<i32>,
    pub max_degree: usize,
}

impl NeighborLists {
    /// `edges` gives the same pairs each time, all within `0..vertices`. Repeats count once.
    pub fn new<E: Iterator<Item = [i32; 2]>>(vertices: usize, edges: impl Fn() -> E) -> Result<Self> {
        // A counting sort, after which each vertex's place is the end of its neighbours.
        let mut places = host_zeros::<usize>(vertices)?;
        edges().for_each(|[from, _]| places[from as usize] += 1);
        let total = places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        let mut list = host_zeros::<i32>(total)?;
        edges().for_each(|[from, to]| {
            list[places[from as usize]] = to;
            places[from as usize] += 1;
        });

        let mut starts = host_zeros::<i32>(vertices + 1)?;
        let (mut first, mut kept, mut max_degree) = (0, 0, 0);
        for (vertex, end) in places.into_iter().enumerate() {
            list[first..end].sort_unstable();
            let start = kept;
            for place in std::mem::replace(&mut first, end)..end {
                if kept == start || list[kept - 1] != list[place] {
                    list[kept] = list[place];
                    kept += 1;
                }
            }
            max_degree = max_degree.max(kept - start);
            starts[vertex + 1] = kept as i32;
        }
        list.truncate(kept);
        Ok(Self { starts, list, max_degree })
    }
}
