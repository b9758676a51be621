//! Macros that give every operator the same public shape.

/// Declares an operator: its struct, `new`, and a setter for each optional view, optional reference and option.
macro_rules! operator {
    (
        $(#[$doc:meta])*
        pub struct $name:ident $(<$element:ident>)? ($inputs:ty) as $op:literal;
        $(optional { $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)* })?
        $(references { $($(#[$reference_doc:meta])* $reference:ident: $reference_type:ty,)* })?
        $(options { $($(#[$option_doc:meta])* $option:ident: $option_type:ty = $default:expr,)* })?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[must_use = "an operator does nothing until one of its passes is called"]
        pub struct $name<'a $(, $element: $crate::Float)?> {
            inputs: $inputs,
            $($($optional: Option<$optional_type>,)*)?
            $($($reference: Option<$reference_type>,)*)?
            $($($option: $option_type,)*)?
        }

        impl<'a $(, $element: $crate::Float)?> $name<'a $(, $element)?> {
            const OP: &'static str = $op;

            /// The operator on these inputs, with its options at their defaults. Each pass checks them.
            pub fn new(inputs: $inputs) -> Self {
                Self { inputs, $($($optional: None,)*)? $($($reference: None,)*)? $($($option: $default,)*)? }
            }

            $($(
                $(#[$optional_doc])*
                pub fn $optional(mut self, $optional: impl Into<Option<$optional_type>>) -> Self {
                    self.$optional = $optional.into();
                    self
                }
            )*)?

            $($(
                $(#[$reference_doc])*
                pub fn $reference(mut self, $reference: $reference_type) -> Self {
                    self.$reference = Some($reference);
                    self
                }
            )*)?

            $($(
                $(#[$option_doc])*
                #[doc = concat!("\n\nDefault: `", stringify!($default), "`.")]
                pub fn $option(mut self, $option: $option_type) -> Self {
                    self.$option = $option;
                    self
                }
            )*)?
        }
    };
}

/// Declares a struct of optional borrows, each with a setter, and perhaps one more for each level of a chain.
macro_rules! optional_fields {
    (
        $doc:expr, $(#[$derive:meta])? $name:ident $(<$element:ident>)? { $($field_doc:expr, $field:ident: $type:ty,)* }
        $(per_level { $levels_doc:expr, $levels:ident($item:ident): $level_type:ty, })?
    ) => {
        #[doc = $doc]
        #[derive(Debug, Default)]
        $(#[$derive])?
        #[non_exhaustive]
        pub struct $name<'a $(, $element: $crate::Float)?> {
            $(pub(crate) $field: Option<$type>,)*
            $(pub(crate) $levels: $crate::per_level::PerLevel<$level_type>,)?
        }

        impl<'a $(, $element: $crate::Float)?> $name<'a $(, $element)?> {
            $(
                #[doc = $field_doc]
                #[must_use]
                pub fn $field(mut self, $field: impl Into<Option<$type>>) -> Self {
                    self.$field = $field.into();
                    self
                }
            )*

            $(
                #[doc = $levels_doc]
                #[must_use]
                pub fn $levels(mut self, level: usize, $item: impl Into<Option<$level_type>>) -> Self {
                    self.$levels.set(level, $item.into());
                    self
                }
            )?
        }
    };
}

/// Declares the gradients that an operator's backward pass can be asked for.
macro_rules! grads {
    ($name:ident $(<$element:ident>)? for $operator:ident { $($field:ident: $type:ty),* $(,)? }) => {
        optional_fields!(
            concat!("The gradients wanted from [`", stringify!($operator), "::backward`]; none by default."),
            $name $(<$element>)? {
                $(concat!("Asks for the gradient of `", stringify!($field), "`."), $field: $crate::Grad<'a, $type>,)*
            }
        );
    };
}

/// Declares the upstream gradients of an operator with several outputs.
macro_rules! upstream {
    ($name:ident $(<$element:ident>)? for $operator:ident { $($field:ident: $type:ty),* $(,)? }) => {
        optional_fields!(
            concat!("The upstream gradients for [`", stringify!($operator), "::backward`]. Those left out are zero."),
            #[derive(Clone, Copy)]
            $name $(<$element>)? {
                $(concat!("Gives the gradient of `", stringify!($field), "`."), $field: $crate::View<'a, $type>,)*
            }
        );
    };
}

/// Declares the outputs of an operator that has several: tensors for `forward`, and targets for `forward_into`.
macro_rules! outputs {
    (
        $name:ident $(<$element:ident>)?, $targets:ident for $operator:ident
        { $($(#[$doc:meta])* $field:ident: $type:ty,)* }
    ) => {
        #[doc = concat!("What [`", stringify!($operator), "::forward`] returns.")]
        #[derive(Debug)]
        #[non_exhaustive]
        pub struct $name $(<$element: $crate::Float>)? {
            $($(#[$doc])* pub $field: $crate::Tensor<$type>,)*
        }

        impl $(<$element: $crate::Float>)? $name $(<$element>)? {
            /// All of these tensors as targets, to fill them again.
            pub fn targets(&mut self) -> $targets<'_ $(, $element)?> {
                $targets { $($field: Some(self.$field.view_mut()),)* }
            }
        }

        optional_fields!(
            concat!("Where [`", stringify!($operator), "::forward_into`] writes. Outputs left out are dropped."),
            $targets $(<$element>)? {
                $(concat!("Asks for `", stringify!($field), "`."), $field: $crate::ViewMut<'a, $type>,)*
            }
        );
    };
}

/// Declares a per-element operator with one output. It needs `fn map(&self) -> Result<impl Adjoint>`, a map that
/// takes the inputs, then the optional inputs, in the order given here. A generic one may name a faster map for `Vec3`.
macro_rules! per_element {
    (
        $(#[$doc:meta])*
        pub struct $name:ident $(<$element:ident>)? as $op:literal -> $output:ident: $output_type:ty;
        inputs $inputs:ident { $($(#[$input_doc:meta])* $input:ident: $input_type:ty,)* }
        $(optional { $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)* })?
        $(options { $($options:tt)* })?
        grads $grads:ident { $($grad:ident: $grad_type:ty),* $(,)? }
        $(for_vec3 $vec3_map:expr;)?
    ) => {
        operator! {
            $(#[$doc])*
            ///
            /// # Shapes
            /// The inputs have one rank, and each may have size 1 along any axis, to be repeated along it. An input
            /// with one element may have any rank. The output has the common shape, with the highest of the ranks
            /// if all inputs have one element. Any view will do, in f32 or bf16.
            ///
            /// # Errors
            /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if
            /// devices differ, [`Error::Argument`](crate::Error::Argument) for an option out of its range or a gradient
            /// target in bf16.
            pub struct $name $(<$element>)? ($inputs<'a $(, $element)?>) as $op;
            $(optional { $($(#[$optional_doc])* $optional: $crate::View<'a, $optional_type>,)* })?
            $(options { $($options)* })?
        }

        #[doc = concat!("What [`", stringify!($name), "`] reads.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $inputs<'a $(, $element: $crate::Float)?> {
            $($(#[$input_doc])* pub $input: $crate::View<'a, $input_type>,)*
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
