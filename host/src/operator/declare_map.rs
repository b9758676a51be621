//! Operators that are one map.

/// Declares a per-element operator with one output. It needs `fn map(&self) -> Result<impl Adjoint>`, a map that
/// takes the inputs, then the optional inputs, in the order given here. A generic one may name a faster map for `Vec3`.
macro_rules! per_element {
    (
        $(#[doc = $doc:expr])*
        pub struct $name:ident $(<$element:ident>)? as $op:literal -> $output:ident: $output_type:ty;
        inputs $inputs:ident { $($(#[doc = $input_doc:expr])* $input:ident: $input_type:ty,)* }
        $(optional { $($(#[doc = $optional_doc:expr])* $optional:ident: $optional_type:ty,)* })?
        $(options { $($options:tt)* })?
        grads $grads:ident { $($grad:ident: $grad_type:ty),* $(,)? }
        $(for_vec3 $vec3_map:expr;)?
    ) => {
        operator! {
            $(#[doc = $doc])*
            ///
            /// # Shapes
            /// The inputs have one rank, and each may have size 1 along any axis, to be repeated along it. An input
            /// with one element may have any rank. The output has the common shape, with the highest of the ranks
            /// if all inputs have one element. Any view will do, in any storage.
            ///
            /// # Errors
            /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if
            /// devices differ, [`Error::Argument`](crate::Error::Argument) for an option out of its range or a gradient
            /// target that is not f32.
            pub struct $name $(<$element>)? as $op;
            inputs $inputs { $($(#[doc = $input_doc])* $input: $crate::View<'a, $input_type>,)* }
            $(optional { $($(#[doc = $optional_doc])* $optional: $crate::View<'a, $optional_type>,)* })?
            $(options { $($options)* })?
            output $output: $output_type;
            backward $grads<'a $(, $element)?>, from [$output];
        }

        grads!($grads $(<$element>)? for $name { $($grad: $grad_type),* });

        impl<'a $(, $element: $crate::Float)?> $name<'a $(, $element)?> {
            fn operands(&self) -> impl AsRef<[$crate::call::Arg<'a>]> {
                [
                    $($crate::call::Arg::input(stringify!($input), self.inputs.$input),)*
                    $($($crate::call::Arg::optional(stringify!($optional), self.$optional),)*)?
                ]
            }

            #[doc = concat!("Computes `", stringify!($output), "` into a new tensor.")]
            pub fn forward(&self) -> $crate::Result<$crate::Tensor<$output_type>> {
                let (device, shape) = $crate::call::map::broadcast(Self::OP, self.operands().as_ref())?;
                device.produce(shape, |output| self.forward_into(output))
            }

            #[doc = concat!("Computes `", stringify!($output), "` into an existing view.")]
            pub fn forward_into(&self, $output: $crate::ViewMut<'_, $output_type>) -> $crate::Result<()> {
                let outputs = [$crate::call::Arg::output(stringify!($output), Some($output))];
                $(if <$output_type as $crate::Element>::WIDTH == 3 {
                    return $crate::call::map::forward(Self::OP, $vec3_map, self.operands().as_ref(), &outputs);
                })?
                $crate::call::map::forward(Self::OP, self.map()?, self.operands().as_ref(), &outputs)
            }

            #[doc = concat!("Turns `upstream`, the gradient of `", stringify!($output), "`, into those asked for.")]
            pub fn backward(&self, upstream: $crate::View<'_, $output_type>, grads: $grads<'_ $(, $element)?>) -> $crate::Result<()> {
                let upstream = [$crate::call::Arg::input("upstream", upstream)];
                let grads = [$($crate::call::Arg::grad(concat!("grads.", stringify!($grad)), grads.$grad),)*];
                $(if <$output_type as $crate::Element>::WIDTH == 3 {
                    return $crate::call::map::backward(Self::OP, $vec3_map, self.operands().as_ref(), &upstream, &grads);
                })?
                $crate::call::map::backward(Self::OP, self.map()?, self.operands().as_ref(), &upstream, &grads)
            }
        }
    };
}
