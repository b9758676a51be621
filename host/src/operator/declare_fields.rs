//! The structs that an operator's passes take and give, each of which also fills, or is filled from, a list by name.

/// Declares a struct of optional borrows, each with a setter, and perhaps one more for each level of a chain.
/// The list of levels has the name of its setter, and starts at level 0, unless `for name from level` says otherwise.
macro_rules! optional_fields {
    (
        $doc:expr, $(#[$derive:meta])? $name:ident $(<$element:ident>)? of $any:ident
        { $($field_doc:expr, $field:ident: $type:ty,)* }
        $(per_level { $levels_doc:expr, $levels:ident($item:ident): $level_type:ty, $(for $list:ident from $first:literal)? })?
    ) => {
        #[doc = $doc]
        #[derive(Debug, Default)]
        $(#[$derive])?
        #[non_exhaustive]
        pub struct $name<'a $(, $element: $crate::Float)?> {
            $(pub(crate) $field: Option<$type>,)*
            $(pub(crate) $levels: $crate::operator::PerLevel<$level_type>,)?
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

        impl<'a $(, $element: $crate::Float)?> $crate::operator::Fields<$crate::operator::$any<'a>> for $name<'a $(, $element)?> {
            const NAMES: &'static [&'static str] =
                &[$(stringify!($field),)* $(first!($(stringify!($list),)? stringify!($levels),))?];

            fn gather(op: &'static str, items: Vec<($crate::operator::Place, $crate::operator::$any<'a>)>) -> $crate::Result<Self> {
                use $crate::operator::Untyped;
                let mut fields = Self::default();
                for (place, any) in items {
                    match place.name {
                        $(stringify!($field) => fields.$field = Some(Untyped::typed(op, place.name, any)?),)*
                        $(first!($(stringify!($list),)? stringify!($levels),) => {
                            let level = place.index$(.saturating_add($first))?;
                            fields.$levels.set(level, Some(Untyped::typed(op, place.name, any)?));
                        })?
                        _ => {}
                    }
                }
                Ok(fields)
            }
        }
    };
}

/// Declares the gradients that an operator's backward pass can be asked for.
macro_rules! grads {
    ($name:ident $(<$element:ident>)? for $operator:ident { $($field:ident: $type:ty),* $(,)? }) => {
        optional_fields!(
            concat!("The gradients wanted from [`", stringify!($operator), "::backward`]; none by default."),
            $name $(<$element>)? of AnyGrad {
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
            $name $(<$element>)? of AnyView {
                $(concat!("Gives the gradient of `", stringify!($field), "`."), $field: $crate::View<'a, $type>,)*
            }
        );
    };
}

/// Declares what the forward pass of an operator with several outputs returns.
macro_rules! results {
    ($name:ident $(<$element:ident>)? for $operator:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        #[doc = concat!("What [`", stringify!($operator), "::forward`] returns.")]
        #[derive(Debug)]
        #[non_exhaustive]
        pub struct $name $(<$element: $crate::Float>)? {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl $(<$element: $crate::Float>)? $crate::operator::Results for $name $(<$element>)? {
            const FIELDS: &'static [$crate::operator::Output] =
                &[$($crate::operator::Output { name: stringify!($field), kind: <$type as $crate::operator::Results>::KIND }),*];

            fn add_to(self, _: &'static str, outputs: &mut $crate::operator::Outputs) {
                $($crate::operator::Results::add_to(self.$field, stringify!($field), outputs);)*
            }
        }

        received!($name [$($element)?] { $($field: $type,)* });
    };
}

/// Declares the outputs of an operator that has several: tensors for `forward`, and targets for `forward_into`.
macro_rules! outputs {
    (
        $name:ident $(<$element:ident>)?, $targets:ident for $operator:ident
        { $($(#[$doc:meta])* $field:ident: $type:ty,)* }
    ) => {
        results!($name $(<$element>)? for $operator { $($(#[$doc])* $field: $crate::Tensor<$type>,)* });

        impl $(<$element: $crate::Float>)? $name $(<$element>)? {
            /// All of these tensors as targets, to fill them again.
            pub fn targets(&mut self) -> $targets<'_ $(, $element)?> {
                $targets { $($field: Some(self.$field.view_mut()),)* }
            }
        }

        optional_fields!(
            concat!("Where [`", stringify!($operator), "::forward_into`] writes. Outputs left out are dropped."),
            $targets $(<$element>)? of AnyViewMut {
                $(concat!("Asks for `", stringify!($field), "`."), $field: $crate::ViewMut<'a, $type>,)*
            }
        );
    };
}
