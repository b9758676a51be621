//! Views that are given level by level, for a chain of maps.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Result;
use crate::error::require;

#[derive(Clone, Debug)]
pub(crate) struct PerLevel<V>(BTreeMap<usize, V>);

impl<V> Default for PerLevel<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V> FromIterator<(usize, V)> for PerLevel<V> {
    fn from_iter<I: IntoIterator<Item = (usize, V)>>(views: I) -> Self {
        Self(views.into_iter().collect())
    }
}

impl<V> PerLevel<V> {
    pub fn set(&mut self, level: usize, view: Option<V>) {
        match view {
            Some(view) => self.0.insert(level, view),
            None => self.0.remove(&level),
        };
    }

    /// An entry for each of `levels`. A view for any other level is refused.
    pub fn into_list(
        mut self,
        op: &'static str,
        argument: &'static str,
        levels: Range<usize>,
    ) -> Result<Vec<Option<V>>> {
        for level in self.0.keys() {
            let found = format_args!("given for level {level}");
            let expected = format_args!("a level in {levels:?}");
            require(op, argument, found, levels.contains(level), expected)?;
        }
        Ok(levels.map(|level| self.0.remove(&level)).collect())
    }
}
