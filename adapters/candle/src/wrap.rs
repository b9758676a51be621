//! Turns a table of operators into functions, relying on the shape that all of gradiance's operators share.

/// A row reads `name(tensors) optional(..) list(..) given(parameters) with(options) -> outputs = Operator, inputs,
/// Grads { tensors }`. Several outputs are `[all] from Upstream { the differentiable }`, without `Upstream` if one is.
/// `saving(setter = output)` hands an output back to the backward pass.
macro_rules! operators {
    ($(
        $name:ident($($tensor:ident),*)
        $(optional($($optional:ident),*))? $(list($list:ident))? $(given($($parameter:ident: $type:ty),*))? $(with($options:ident))?
        -> $outputs:tt $(from $($upstream:ident)? { $($differentiable:ident),* })?
        $(saving($setter:ident = $saved:ident))?
        = $operator:ident $(<$element:ty>)?, $inputs:expr, $grads:ident { $($grad:ident),* };
    )*) => {$(
        function! {
            $name [$($tensor)*] [$($($optional)*)?] [$($list)?] [$($($parameter: $type,)*)?] [$($options)?]
            { $outputs $($($upstream)? [$($differentiable)*])? } [$($setter $saved)?]
            $operator [$($element)?] [$operator<'a $(, $element)?>] [$inputs] $grads [$($grad)*]
        }
    )*};
}

macro_rules! function {
    (
        $name:ident [$($tensor:ident)*] [$($optional:ident)*] [$($list:ident)?] [$($parameter:ident: $type:ty,)*] [$($options:ident)?]
        $outputs:tt [$($setter:ident $saved:ident)?]
        $operator:ident [$($element:ty)?] [$operator_type:ty] [$inputs:expr] $grads:ident [$($grad:ident)*]
    ) => {
        #[doc = concat!("[`", stringify!($operator), "`] on candle's tensors. It returns `", outputs!(names $outputs), "`.")]
        #[allow(clippy::too_many_arguments, clippy::clone_on_copy, reason = "one macro serves every operator")]
        pub fn $name(
            $($tensor: &candle_core::Tensor,)*
            $($optional: Option<&candle_core::Tensor>,)*
            $($list: &[candle_core::Tensor],)?
            $($parameter: $type,)*
            $($options: impl for<'a> Fn(Options<$operator_type>) -> Options<$operator_type> + Send + Sync + 'static,)?
        ) -> candle_core::Result<outputs!(type $outputs)> {
            use $crate::graph::{Name, Pass};

            let tensors = [$((Name::of(stringify!($tensor)), Some($tensor)),)* $((Name::of(stringify!($optional)), $optional),)*].into_iter();
            $(let tensors = tensors.chain($list.iter().enumerate().map(|(index, tensor)| (Name(stringify!($list), index), Some(tensor))));)?

            let run = move |pass: &mut Pass<'_>| -> $crate::bridge::Fallible<()> {
                let inputs = pass.inputs;
                $(let $tensor = inputs.view(Name::of(stringify!($tensor)))?;)*
                $(let $list = inputs.list(stringify!($list)).map(|name| inputs.view(name)).collect::<Result<Vec<_>, _>>()?;)?
                $(let $parameter = $parameter.clone();)*
                let required = $inputs;
                let op = $operator$(::<$element>)?::new(required);
                $(
                    let given = inputs.list(stringify!($optional)).next();
                    let op = op.$optional(given.map(|name| inputs.view(name)).transpose()?);
                )*
                $(let op = Options::apply(&$options, op);)?

                let Some(upstream) = pass.upstream else {
                    let result = op.forward()?;
                    outputs!(record $outputs, pass, result);
                    return Ok(());
                };
                let grads = $grads::default();
                $(
                    let mut $grad = pass.grad_targets(stringify!($grad))?;
                    let grads = grads.$grad($grad.first_mut().map(gradiance::Grad::add));
                )*
                $(
                    let mut $list = pass.grad_targets(stringify!($list))?;
                    let levels = $list.iter_mut().map(gradiance::Grad::add).enumerate();
                    let grads = levels.fold(grads, |grads, (level, grad)| grads.$list(level, grad));
                )?
                $(let op = op.$setter(inputs.view(Name::of(stringify!($saved)))?);)?
                op.backward(outputs!(upstream $outputs, upstream), grads)?;
                $(pass.record_all(stringify!($grad), &$grad)?;)*
                $(pass.record_all(stringify!($list), &$list)?;)?
                Ok(())
            };
            let differentiable = [$(stringify!($grad),)* $(stringify!($list))?];
            let results = $crate::graph::apply(stringify!($name), tensors.collect(), &differentiable, Box::new(run))?;
            Ok(outputs!(return $outputs, results))
        }
    };
}

/// The parts of a function that depend on whether it has one output or several.
macro_rules! outputs {
    (names { $names:tt $($rest:tt)* }) => { stringify!($names) };

    (type { $only:ident }) => { candle_core::Tensor };
    (type { [$($all:ident),*] $($rest:tt)* }) => { [candle_core::Tensor; [$(stringify!($all)),*].len()] };

    (record { $only:ident }, $pass:ident, $result:ident) => { $pass.record_differentiable(stringify!($only), $result)? };
    (record { [$($all:ident),*] $($upstream:ident)? [$($differentiable:ident)*] }, $pass:ident, $result:ident) => {{
        let differentiable = [$(stringify!($differentiable)),*];
        $(if !differentiable.contains(&stringify!($all)) {
            $pass.record_all(stringify!($all), std::slice::from_ref(&$result.$all))?;
        })*
        $($pass.record_differentiable(stringify!($differentiable), $result.$differentiable)?;)*
    }};

    (upstream { $only:ident }, $given:ident) => { $given.view(Name::of(stringify!($only)))? };
    (upstream { $all:tt [$only:ident] }, $given:ident) => { outputs!(upstream { $only }, $given) };
    (upstream { $all:tt $upstream:ident [$($each:ident)*] }, $given:ident) => {
        $upstream::default()$(.$each(outputs!(upstream { $each }, $given)))*
    };

    (return { $only:ident }, $results:ident) => { $results[&Name::of(stringify!($only))].clone() };
    (return { [$($all:ident),*] $($rest:tt)* }, $results:ident) => { [$(outputs!(return { $all }, $results)),*] };
}
