//! Every operator, described once for the recorded cases and for the checks that all operators get.

/// Lists a family's operators, and gives each the standard tests.
macro_rules! operators {
    ($($name:ident = $operator:expr;)*) => {
        $(
            #[allow(non_upper_case_globals, reason = "its tests take their name from it")]
            pub static $name: $crate::support::Operator = $operator;
        )*
        pub static ALL: &[&$crate::support::Operator] = &[$(&$name),*];
        check_operators!($($name),*);
    };
}

macro_rules! families {
    ($($family:ident,)*) => {
        #[allow(dead_code, reason = "only the recorded cases look operators up by name")]
        pub fn all() -> impl Iterator<Item = &'static crate::support::Operator> {
            [$($family::ALL),*].into_iter().flatten().copied()
        }
    };
}

/// The `run` of an operator with one output: `both_passes!(Op, OpInputs { inputs }, OpGrads { grads } -> "output")`,
/// then optionally a closure that applies the options.
macro_rules! both_passes {
    (
        $operator:ty, $inputs:ident { $($input:ident $(as $input_name:ident)?),* },
        $grads:ty { $($grad:ident $(as $grad_name:ident)?),* } -> $output:literal
        $(, |$run:ident, $op:ident| $options:expr)?
    ) => {
        |run| {
            let op = <$operator>::new($inputs { $($input: run.input($crate::recorded!($input $(as $input_name)?))?),* });
            $(let op = { let ($run, $op) = (run, op); $options };)?
            run.forward($output, op.forward(), |output| op.forward_into(output))?;
            op.backward(run.upstream($output)?, $crate::wanted!(run, $grads: $($grad $(as $grad_name)?),*))
        }
    };
}

pub mod arithmetic;
pub mod cubemap;
pub mod encoding;
pub mod mesh;
pub mod optim;
pub mod points;
pub mod raster;
pub mod sampling;
pub mod shading;
pub mod volume;

#[rustfmt::skip]
families![
    arithmetic,
    cubemap,
    encoding,
    mesh,
    optim,
    raster,
    points,
    sampling,
    shading,
    volume,
];
