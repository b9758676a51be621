//! Carrying out a rule for copying, splitting and pruning, under a cap.

use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::densify::{Deny, Judge, Rule, Spawn};

use super::rows::{Densified, GaussianViews, MAX_ROWS};
use super::statistics::Statistics;
use crate::Result;
use crate::primitives::{Pairs, Scanner, Sorter};

/// At most `cap` Gaussians, in the order of those that they come from. Without statistics none grows. It waits once.
pub(super) fn settle(
    op: &'static str,
    gaussians: GaussianViews<'_>,
    statistics: Option<&Statistics>,
    rule: Rule,
    cap: usize,
    seed: u64,
) -> Result<Densified> {
    let (mut call, rows) = gaussians.read(op)?;
    let sums = call.read("statistics.gradients", statistics.map(|each| each.gradients.view()), &[rows.count])?;
    let counts = call.read("statistics.views", statistics.map(|each| each.views.view()), &[rows.count])?;
    let claims = 2 * rows.count;
    let cap = cap.min(MAX_ROWS);
    let costs = call.scratch(&[claims])?;
    let total = call.scratch(&[1])?;
    let scanner = Scanner::new(&mut call, claims)?;
    let starts = scanner.sums.as_input();
    let mut sorter = None;
    if claims > cap {
        let sorted = Pairs::new(&mut call, claims)?;
        let spare = Pairs::new(&mut call, claims)?;
        sorter = Some(Sorter::new(&mut call, u32::BITS, sorted, spare)?);
    }

    // SAFETY: the buffers have a place for each row or claim. No rank is a dropped key, so the order is a permutation,
    // and the new rows are as many as the last scan's total.
    unsafe {
        let ranks = sorter.map_or(Output::ABSENT, |sorter| sorter.unsorted().keys);
        call.launch(&Judge { rows, rule, sums, counts, costs, ranks })?;
        if let Some(sorter) = sorter {
            sorter.sort_places(&call, total)?;
            let order = sorter.sorted.values.as_input();
            scanner.scan(&call, costs.as_input(), order, Input::ABSENT, total)?;
            call.launch(&Deny { order, sums: starts, cap: cap as u32, costs })?;
        }
        let costs = costs.as_input();
        scanner.scan(&call, costs, Input::ABSENT, Input::ABSENT, total)?;
        gaussians.rebuild(op, call.download_count(total)?, |new| {
            call.launch(&Spawn { rows, rule, costs, starts, seed, new })
        })
    }
}
