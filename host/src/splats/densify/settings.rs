//! Declaring the options of the calls that are not operators.

/// Declares a struct with `new`, which takes the fields in brackets, and a setter for each option.
macro_rules! settings {
    (
        $(#[doc = $doc:expr])*
        pub struct $name:ident;
        $(#[doc = $new_doc:expr])*
        new($($required:ident: $required_type:ty),*);
        options { $($(#[doc = $option_doc:expr])* $option:ident: $option_type:ty = $default:expr,)* }
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[must_use = "settings do nothing by themselves"]
        pub struct $name {
            $($required: $required_type,)*
            $($option: $option_type,)*
        }

        impl $name {
            $(#[doc = $new_doc])*
            pub fn new($($required: $required_type),*) -> Self {
                Self { $($required,)* $($option: $default,)* }
            }

            $(
                $(#[doc = $option_doc])*
                #[doc = concat!("\n\nDefault: `", stringify!($default), "`.")]
                pub fn $option(mut self, $option: $option_type) -> Self {
                    self.$option = $option;
                    self
                }
            )*
        }
    };
}
pub(super) use settings;
