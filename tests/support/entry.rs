use gradiance::Result;
use gradiance::operator::Described;

use super::array::Array;
use super::generate::Gen;
use super::problem::Problem;
use super::run::Run;

/// An operator as the tests see it.
#[derive(Clone, Copy)]
pub struct Operator {
    pub name: &'static str,
    pub described: &'static gradiance::operator::Operator,
    /// Runs all passes. By default the description says how.
    pub run: fn(&Run) -> Result<()>,
    /// Each name of ours that the recorded cases, and so the problems, have otherwise; and theirs.
    pub names: &'static [(&'static str, &'static str)],
    /// The same for an output that shares its name with an input.
    pub output_names: &'static [(&'static str, &'static str)],
    /// The arguments, of the operator or of its plans, that the recorded cases leave implicit.
    pub implied: fn(&Problem) -> Problem,
    /// Another entry, if the recorded cases choose that one by a parameter.
    pub redirect: fn(&Run) -> Option<&'static Operator>,
    /// The problems' tensors are `[C, P]` and `[N, K or C, H, W]`, and the operator sees them permuted.
    pub lists_first: bool,
    /// Draws random valid inputs.
    pub generate: fn(&mut Gen) -> Problem,
    /// Converts a recorded tensor, by its name without the prefix, where our layout differs.
    pub adapt: fn(&str, &mut Array),
    /// Adds to a recorded case the inputs that it lacks.
    pub complete: fn(&mut Problem),
    /// The relative L2 error allowed between two devices or layouts.
    pub tolerance: f64,
    /// A bound on the CPU's error in the recorded cases, if theirs allows for a GPU's 16-bit products.
    pub cpu_rel_l2: f64,
    /// The step of finite differences.
    pub step: f32,
    /// Other steps for some inputs. Names match by their start.
    pub steps: &'static [(&'static str, f32)],
    /// Inputs whose gradient is by definition not the derivative of the forward pass, and has a test of its own.
    pub inexact_gradients: &'static [&'static str],
    /// An absolute bound on each output element of the cases that hold correctly rounded values.
    pub max_error: Option<f64>,
    /// A bad element in the first tensor may spoil more of the second than depends on it. Names match by their start.
    pub spreads: &'static [(&'static str, &'static str)],
    /// Its smallest problem is large, so a check draws only one.
    pub is_costly: bool,
}

impl Operator {
    pub const fn of<O: Described>(generate: fn(&mut Gen) -> Problem) -> Self {
        Self {
            name: O::OPERATOR.schema.name,
            described: O::OPERATOR,
            run: |run| run.all_passes(),
            names: &[],
            output_names: &[],
            implied: |_| Problem::default(),
            redirect: |_| None,
            lists_first: false,
            steps: &[],
            generate,
            adapt: |_, _| {},
            complete: |_| {},
            tolerance: 2e-5,
            cpu_rel_l2: f64::INFINITY,
            step: 1e-3,
            inexact_gradients: &[],
            max_error: None,
            spreads: &[],
            is_costly: false,
        }
    }
}
