//! The one description of an operator, from which come its typed shape, its schema and its untyped passes.

/// Declares an operator: its struct, its `Inputs`, `new`, a setter for each optional view, optional reference and option,
/// and its [`Described`](crate::operator::Described) and [`Bound`](crate::operator::Bound) forms.
/// The passes are written by hand, as these clauses promise:
///
/// | Clause | The operator has |
/// |---|---|
/// | `output name: T;` | `forward() -> Tensor<T>`, and `forward_into(ViewMut<T>)` |
/// | `outputs Outputs;` | `forward() -> Outputs`, and `forward_into(Targets)`: see `outputs!` |
/// | `returns Outputs;` or `builds name: Plan;` | `forward()` alone: see `results!` and `prepared!` |
/// | `updates method(name: T, ..; name: Type);` | `method(ViewMut<T>, .., Type)`, and no other pass |
/// | `saves name;` | `forward_saving() -> (_, State)`, whose state the setter `saved_name` takes |
/// | `backward Grads, from [output];` | `backward(View<_>, Grads)`: see `grads!` |
/// | `backward Grads, upstream Upstream;` | `backward(Upstream, Grads)`: see `upstream!` |
///
/// `inputs Name;` names a struct that `inputs!` has declared for several operators: earlier in the same file, or in an
/// earlier `#[macro_use]` module, in which case this one imports the types of its fields too.
macro_rules! operator {
    ($(#[doc = $doc:expr])* $vis:vis struct $name:ident $(<$element:ident>)? as $op:literal; $($rest:tt)*) => {
        operator! { @declare [$($element)?] $(#[doc = $doc])* $vis struct $name $(<$element>)? as $op; $($rest)* }
    };
    (
        @declare $generics:tt
        $(#[doc = $doc:expr])*
        $vis:vis struct $name:ident $(<$element:ident>)? as $op:literal;
        inputs $inputs:ident $({ $($input_fields:tt)* })? $(;)?
        $(optional { $($(#[doc = $optional_doc:expr])* $optional:ident: $optional_type:ty,)* })?
        $(references { $($(#[doc = $reference_doc:expr])* $reference:ident: $reference_type:ty,)* })?
        $(options { $($(#[doc = $option_doc:expr])* $option:ident: $option_type:ty = $default:expr,)* })?
        $(output $output:ident: $output_type:ty;)?
        $(outputs $outputs:ty;)?
        $(returns $returned:ty;)?
        $(builds $built:ident: $built_type:ty;)?
        $(updates $apply:ident($($updated:ident: $updated_type:ty),* $(; $extra:ident: $extra_type:ty)?);)?
        $(saves $saved:ident;)?
        $(backward $grads:ty, $(from [$($differentiable:ident),*])? $(upstream $upstream:ty)?;)?
    ) => {
        $(inputs! {
            #[doc = concat!("What [`", stringify!($name), "`] reads.")]
            $vis struct $inputs $generics { $($input_fields)* }
        })?

        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug)]
        #[must_use = "an operator does nothing until one of its passes is called"]
        $vis struct $name<'a $(, $element: $crate::Float)?> {
            pub(super) inputs: $inputs<'a $(, $element)?>,
            $($($optional: Option<$optional_type>,)*)?
            $($($reference: Option<$reference_type>,)*)?
            $($($option: $option_type,)*)?
        }

        #[allow(dead_code, reason = "the builders of plans are private")]
        impl<'a $(, $element: $crate::Float)?> $name<'a $(, $element)?> {
            const OP: &'static str = $op;

            /// The operator on these inputs, with its options at their defaults. Each pass checks them.
            pub fn new(inputs: $inputs<'a $(, $element)?>) -> Self {
                Self { inputs, $($($optional: None,)*)? $($($reference: None,)*)? $($($option: $default,)*)? }
            }

            $($(
                $(#[doc = $optional_doc])*
                pub fn $optional(mut self, $optional: impl Into<Option<$optional_type>>) -> Self {
                    self.$optional = $optional.into();
                    self
                }
            )*)?

            $($(
                $(#[doc = $reference_doc])*
                pub fn $reference(mut self, $reference: $reference_type) -> Self {
                    self.$reference = Some($reference);
                    self
                }
            )*)?

            $($(
                $(#[doc = $option_doc])*
                #[doc = concat!("\n\nDefault: `", stringify!($default), "`.")]
                pub fn $option(mut self, $option: $option_type) -> Self {
                    self.$option = $option;
                    self
                }
            )*)?

            // Not through the setters, each of which would copy the whole operator.
            fn read(arguments: &mut $crate::operator::Reader<'a>) -> $crate::Result<Self> {
                Ok(Self {
                    inputs: $crate::operator::Inputs::read(arguments)?,
                    $($($optional: arguments.optional(stringify!($optional))?,)*)?
                    $($($reference: arguments.optional(stringify!($reference))?,)*)?
                    $($($option: arguments.optional(stringify!($option))?.unwrap_or($default),)*)?
                })
            }
        }

        unless! { [$($apply)?]
            bound! {
                $vis $name [$($element)?], $inputs,
                [$($crate::Tensor<$output_type>)? $($outputs)? $($returned)? $($built_type)?],
                $($($optional: $optional_type,)*)? $($($reference: $reference_type,)*)? $($($option: $option_type,)*)?
            }
        }

        impl<'a $(, $element: $crate::Float)?> $crate::operator::Described for $name<'a $(, $element)?> {
            #[allow(unused_imports, unused_macros, reason = "each operator uses the part that its clauses need")]
            const OPERATOR: &'static $crate::operator::Operator = {
                use $crate::operator::{
                    AnyGrad, AnyView, Fields, Inputs, Operator, Output, Outputs, Passes, Results, Role, Schema, name_of,
                };

                macro_rules! typed {
                    ($reader:expr) => {
                        $name::<'_ $(, $element)?>::read($reader)?
                    };
                }

                &Operator {
                    schema: Schema {
                        name: $op,
                        type_name: stringify!($name),
                        is_generic: first!($(only_if!($element, true),)? false,),
                        module: module_path!(),
                        doc: concat!($($doc, "\n"),*),
                        inputs: <$inputs<'a $(, $element)?> as Inputs<'a>>::PARAMETERS,
                        settings: &[
                            $($(parameter!($optional: $optional_type, [$($optional_doc),*], Role::of_optional(stringify!($optional))),)*)?
                            $($(parameter!($reference: $reference_type, [$($reference_doc),*], Role::of_optional(stringify!($reference))),)*)?
                            $($(parameter!($option: $option_type, [$($option_doc),*], Role::Option, $default),)*)?
                            $($(parameter!($extra: $extra_type, [], Role::Required),)?)?
                        ],
                        outputs: first!(
                            $(&[Output { name: stringify!($output), kind: <$crate::Tensor<$output_type> as Results>::KIND }],)?
                            $(<$outputs as Results>::FIELDS,)?
                            $(<$returned as Results>::FIELDS,)?
                            $(&[Output { name: stringify!($built), kind: <$built_type as Results>::KIND }],)?
                            $(&[$(Output { name: stringify!($updated), kind: <$crate::Tensor<$updated_type> as Results>::KIND }),*],)?
                        ),
                        works_in_place: first!($(!stringify!($apply).is_empty(),)? false,),
                        upstream: first!($($(&[$(stringify!($differentiable)),*],)? $(<$upstream as Fields<AnyView<'a>>>::NAMES,)?)? &[],),
                        grads: first!($(<$grads as Fields<AnyGrad<'a>>>::NAMES,)? &[],),
                    },
                    passes: Passes {
                        forward: first!(
                            $(only_if!($apply, None),)?
                            Some(|arguments| {
                                let mut outputs = Outputs::default();
                                let name = name_of(&["" $(, stringify!($output))? $(, stringify!($built))?]);
                                typed!(&mut arguments.reader()).forward()?.add_to(name, &mut outputs);
                                Ok(outputs)
                            }),
                        ),
                        forward_saving: first!(
                            $(Some(|arguments| {
                                let mut outputs = Outputs::default();
                                let (results, state) = typed!(&mut arguments.reader()).forward_saving()?;
                                results.add_to(arguments.schema().outputs[0].name, &mut outputs);
                                state.add_to(stringify!($saved), &mut outputs);
                                Ok(outputs)
                            }),)?
                            None,
                        ),
                        write: first!(
                            $(only_if!($returned, None),)?
                            $(only_if!($built, None),)?
                            $(Some(|arguments, mut targets| {
                                let reader = &mut arguments.reader();
                                let op = typed!(reader);
                                let mut target = |name| targets.extract_if(.., |(place, _)| place.name == name).collect();
                                op.$apply(
                                    $(Fields::gather($op, target(stringify!($updated)))?,)*
                                    $(reader.required(stringify!($extra))?,)?
                                )
                            }),)?
                            Some(|arguments, targets| typed!(&mut arguments.reader()).forward_into(Fields::gather($op, targets)?)),
                        ),
                        backward: first!(
                            $(only_if!($grads, Some(|arguments, upstream, grads| {
                                typed!(&mut arguments.reader()).backward(Fields::gather($op, upstream)?, Fields::gather($op, grads)?)
                            })),)?
                            None,
                        ),
                    },
                }
            };
        }
    };
}

/// The first of its expressions, so that a clause which is present overrides what follows.
macro_rules! first {
    ($first:expr, $($rest:tt)*) => {
        $first
    };
}

/// Its expression, for use in a repetition that must mention a clause.
macro_rules! only_if {
    ($clause:tt, $value:expr) => {
        $value
    };
}

macro_rules! parameter {
    ($name:ident: $type:ty, [$($doc:expr),*], $role:expr $(, $default:expr)?) => {
        $crate::operator::Parameter {
            name: stringify!($name),
            doc: concat!($($doc, "\n"),*),
            kind: <$type as $crate::operator::Argument<'a>>::KIND,
            type_name: stringify!($type),
            role: $role,
            default: || first!($(<$type as Into<$crate::operator::Value<'a>>>::into($default).into_owned(),)? None,),
        }
    };
}

/// Declares what one or more operators require.
macro_rules! inputs {
    (
        $(#[doc = $doc:expr])*
        $vis:vis struct $name:ident [$($element:ident)?] { $($(#[doc = $field_doc:expr])* $field:ident: $type:ty,)* }
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug)]
        $vis struct $name<'a $(, $element: $crate::Float)?> {
            $($(#[doc = $field_doc])* pub $field: $type,)*
        }

        impl<'a $(, $element: $crate::Float)?> $crate::operator::Inputs<'a> for $name<'a $(, $element)?> {
            const PARAMETERS: &'static [$crate::operator::Parameter] =
                &[$(parameter!($field: $type, [$($field_doc),*], $crate::operator::Role::Required)),*];

            fn read(arguments: &mut $crate::operator::Reader<'a>) -> $crate::Result<Self> {
                Ok(Self { $($field: arguments.required(stringify!($field))?),* })
            }
        }

        // The struct lends its name to a macro, since an operator that shares it does not see its fields.
        #[allow(unused_macros, reason = "an operator that works in place has no bound form")]
        macro_rules! $name {
            () => {
                bound_constructor!($($field: $type,)*);
            };
        }
    };
}

/// Describes the constructor of a plan as an operator of its own, so that untyped callers can build one.
macro_rules! builder {
    (
        $(#[doc = $doc:expr])*
        $name:ident($inputs:ident { $($(#[doc = $field_doc:expr])* $field:ident: $type:ty,)* }) as $op:literal
        $(references { $($(#[doc = $reference_doc:expr])* $reference:ident: $reference_type:ty,)* })?
        -> $plan:ident = $build:expr;
    ) => {
        operator! {
            $(#[doc = $doc])*
            pub(crate) struct $name as $op;
            inputs $inputs { $($(#[doc = $field_doc])* $field: $type,)* }
            $(references { $($(#[doc = $reference_doc])* $reference: $reference_type,)* })?
            builds plan: $plan;
        }

        prepared!($plan from $name::OP);

        impl $name<'_> {
            fn forward(&self) -> $crate::Result<$plan> {
                let Self { inputs: $inputs { $($field),* } $($(, $reference)*)? } = *self;
                $build
            }
        }
    };
}

/// The untyped forms of a family's operators, for the catalogue.
macro_rules! operators {
    ($($operator:ty),* $(,)?) => {
        pub(crate) const OPERATORS: &[&$crate::operator::Operator] =
            &[$(<$operator as $crate::operator::Described>::OPERATOR),*];
    };
}
