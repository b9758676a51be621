//! The parts of `operator!`, `inputs!` and `results!` that give an operator its [`Bound`](super::Bound) form.

/// Its items, unless the brackets hold a clause.
macro_rules! unless {
    ([] $($items:tt)*) => { $($items)* };
    ([$clause:tt] $($items:tt)*) => {};
}

macro_rules! bound {
    ($vis:vis $name:ident [$($element:ident)?], $inputs:ident, [$results:ty], $($setter:ident: $type:ty,)*) => {
        #[allow(dead_code, reason = "the builders of plans are private")]
        impl<'a $(, $element: $crate::Float)?> $name<'a $(, $element)?> {
            $inputs!();
        }

        #[allow(dead_code, reason = "the builders of plans are private")]
        impl<'a, D $(, $element: $crate::Float)?> $crate::operator::Bound<$name<'a $(, $element)?>, D> {
            $(
                #[doc = concat!("See [`", stringify!($name), "::", stringify!($setter), "`].")]
                #[allow(rustdoc::private_intra_doc_links, reason = "the builders of plans are private")]
                $vis fn $setter(self, $setter: impl $crate::operator::Operand<D, $type>) -> Self {
                    self.bind(stringify!($setter), $setter)
                }
            )*
        }

        impl<$($element: $crate::Float)?> $crate::operator::Returns for $name<'_ $(, $element)?> {
            type Results = $results;
        }
    };
}

macro_rules! bound_constructor {
    ($($field:ident: $type:ty,)*) => {
        /// A call on the variables of the [tape](crate::autodiff), with the required inputs in their order.
        #[allow(clippy::too_many_arguments, reason = "one for each required input")]
        pub fn of<D: Default>($($field: impl $crate::operator::Operand<D, $type>),*) -> $crate::operator::Bound<Self, D> {
            $crate::operator::Bound::empty()$(.bind(stringify!($field), $field))*
        }
    };
}

macro_rules! received {
    ($name:ident [$($element:ident)?] { $($field:ident: $type:ty,)* }) => {
        const _: () = {
            use $crate::operator::{Received, Receiver};

            #[non_exhaustive]
            pub struct Outputs<R: Receiver $(, $element: $crate::Float)?> {
                $(pub $field: <$type as Received>::By<R>,)*
            }

            impl$(<$element: $crate::Float>)? Received for $name$(<$element>)? {
                type By<R: Receiver> = Outputs<R $(, $element)?>;

                fn receive<R: Receiver>(_: &str, receiver: &mut R) -> Option<Self::By<R>> {
                    Some(Outputs { $($field: <$type>::receive(stringify!($field), receiver)?),* })
                }
            }
        };
    };
}
