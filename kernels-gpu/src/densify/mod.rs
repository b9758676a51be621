//! Making, dividing and removing Gaussians while they are trained. Scales are logarithms here, and opacities logits.

mod mcmc;
mod nearest;
mod rows;
mod split;
mod start;
mod statistics;
mod tree;

pub use mcmc::{Draw, Jitter, Share, Weigh};
pub use nearest::{Arrange, Search, SearchAll};
pub use rows::{NewRows, Rows};
pub use split::{Deny, Judge, Rule, Spawn};
pub use start::Start;
pub use statistics::AddViews;
pub use tree::{AxisKeys, BOX_FLOATS, Bound, LEAF_BITS, Level, Mark, Partition};

entries!("densify":
    axis_keys = AxisKeys,
    bound = Bound,
    mark = Mark,
    partition = Partition,
    arrange = Arrange,
    search = Search,
    search_all = SearchAll,
    start = Start,
    add_views = AddViews,
    judge = Judge,
    deny = Deny,
    spawn = Spawn,
    weigh = Weigh,
    draw = Draw,
    share = Share,
    jitter = Jitter,
);
