//! Writes a function for each of gradiance's operators, and the setters of its options, from its schema.

use std::fmt::Write;
use std::path::Path;

use gradiance::operator::{Kind, Parameter, Role, Schema};

/// `plans.rs` has these, with arguments of their own in place of a plan.
const WRITTEN_BY_HAND: [&str; 4] = ["diffuse_cubemap", "specular_cubemap", "laplacian_loss", "laplacian_smooth"];

/// A function's parts, in the order of its arguments.
struct Function {
    schema: &'static Schema,
    arguments: Vec<&'static Parameter>,
    options: Vec<&'static Parameter>,
    /// The operator's type, with the lifetime `'a`.
    operator: String,
}

/// Tensors, optional tensors, lists, then all else that is required.
fn position(parameter: &Parameter) -> Option<usize> {
    match (parameter.kind, parameter.role) {
        (Kind::Tensor(_), Role::Required) => Some(0),
        (Kind::Tensor(_), Role::Optional) => Some(1),
        (Kind::Tensors(_), Role::Required) => Some(2),
        (Kind::Device, _) | (Kind::Prepared(_), Role::Optional) => None,
        (_, Role::Required | Role::Optional) => Some(3),
        _ => None,
    }
}

fn rust_type(parameter: &Parameter) -> String {
    let given = match parameter.kind {
        Kind::Tensor(_) => "&Tensor".into(),
        Kind::Tensors(_) => "&[Tensor]".into(),
        Kind::Prepared(_) => "&Call".into(),
        _ => parameter.type_name.replace(", T>", ", f32>"),
    };
    match parameter.role {
        Role::Option => given,
        Role::Optional => format!("Option<{}>", given.replace("'a ", "")),
        _ => given.replace("'a ", ""),
    }
}

impl Function {
    fn new(schema: &'static Schema) -> Self {
        let mut arguments: Vec<_> = schema.parameters().filter(|parameter| position(parameter).is_some()).collect();
        arguments.sort_by_key(|parameter| position(parameter));
        let options = schema.parameters().filter(|parameter| parameter.role == Role::Option).collect();
        let operator = format!("{}<'a{}>", schema.type_name, if schema.is_generic { ", f32" } else { "" });
        Self { schema, arguments, options, operator }
    }

    fn builds_plan(&self) -> bool {
        matches!(self.schema.outputs[0].kind, Kind::Prepared(_))
    }

    /// Its result's type, and how that is made from `call`.
    fn result(&self) -> (String, &'static str) {
        match self.schema.outputs {
            _ if self.builds_plan() => ("Call".into(), "Ok(call)"),
            outputs if outputs.iter().any(|output| !matches!(output.kind, Kind::Tensor(_))) => {
                ("Vec<Tensor>".into(), "call.run()")
            }
            [_] => ("Tensor".into(), "call.run_one()"),
            outputs => (format!("[Tensor; {}]", outputs.len()), "call.run_array()"),
        }
    }

    fn write(&self, code: &mut String) -> std::fmt::Result {
        let Schema { name, type_name, outputs, .. } = self.schema;
        let Self { arguments, options, operator, .. } = self;
        if self.builds_plan() {
            writeln!(code, "#[doc = {:?}]\n/// It is built anew in each pass that uses it.", self.schema.doc)?;
        } else {
            let outputs: Vec<_> = outputs.iter().map(|output| output.name).collect();
            writeln!(code, "/// [`{type_name}`] on candle's tensors. It returns `{}`.", outputs.join("`, `"))?;
        }
        writeln!(code, "{} fn {name}(", if WRITTEN_BY_HAND.contains(name) { "pub(crate)" } else { "pub" })?;
        arguments.iter().try_for_each(|argument| writeln!(code, "    {}: {},", argument.name, rust_type(argument)))?;
        if !options.is_empty() {
            writeln!(
                code,
                "    options: impl for<'a> Fn(Options<{operator}>) -> Options<{operator}> + Send + Sync + 'static,"
            )?;
        }
        let (result, finish) = self.result();
        writeln!(code, ") -> Result<{result}> {{\n    let call = Call::new({name:?})?;")?;
        for Parameter { name, kind, role, .. } in arguments {
            let setter = match kind {
                Kind::Tensor(_) => "tensor",
                Kind::Tensors(_) => "tensors",
                Kind::Prepared(_) => "plan",
                _ => "value",
            };
            let set = format!("call.{setter}({name:?}, {name})?");
            match role {
                Role::Optional => {
                    writeln!(code, "    let call = if let Some({name}) = {name} {{ {set} }} else {{ call }};")?
                }
                _ => writeln!(code, "    let call = {set};")?,
            }
        }
        if !options.is_empty() {
            writeln!(code, "    let call = Options::apply(options, call)?;")?;
        }
        writeln!(code, "    {finish}\n}}\n")?;
        for option @ Parameter { name, .. } in options {
            writeln!(code, "impl<'a> Options<{operator}> {{\n    /// Sets [`{type_name}::{name}`].")?;
            writeln!(
                code,
                "    pub fn {name}(self, {name}: {}) -> Self {{ self.set({name:?}, {name}) }}\n}}\n",
                rust_type(option)
            )?;
        }
        Ok(())
    }

    /// An arm of the tests' `match`, which calls it with what `given` holds.
    fn write_test_call(&self, code: &mut String) -> std::fmt::Result {
        let argument = |parameter: &&Parameter| {
            let getter = match (parameter.kind, parameter.role) {
                (Kind::Tensor(_), Role::Optional) => "optional_tensor",
                (Kind::Tensor(_), _) => "tensor",
                (Kind::Tensors(_), _) => "tensors",
                (Kind::Prepared(_), _) => "plan",
                (_, Role::Optional) => "optional_value",
                _ => "value",
            };
            format!("given.{getter}({:?}), ", parameter.name)
        };
        let mut arguments: String = self.arguments.iter().map(argument).collect();
        if !self.options.is_empty() {
            let setters: String =
                self.options.iter().map(|option| format!(".{0}(given.value({0:?}))", option.name)).collect();
            write!(arguments, "move |op| op{setters}")?;
        }
        writeln!(code, "    {0:?} => Returned::from({0}({arguments})?),", self.schema.name)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let schemas = || gradiance::operators().map(|operator| &operator.schema).filter(|schema| !schema.works_in_place);
    let is_required = |plan: &Schema| {
        let mut parameters = schemas().flat_map(Schema::parameters);
        parameters.any(|parameter| (parameter.kind, parameter.role) == (Kind::Prepared(plan.name), Role::Required))
    };
    let mut code = String::new();
    let mut calls = String::from("match name {\n");
    let mut families: Vec<_> = schemas().map(Schema::family).collect();
    families.dedup();
    families.iter().try_for_each(|family| writeln!(code, "use gradiance::{family}::*;"))?;
    for function in
        schemas().map(Function::new).filter(|function| !function.builds_plan() || is_required(function.schema))
    {
        function.write(&mut code)?;
        if !WRITTEN_BY_HAND.contains(&function.schema.name) {
            function.write_test_call(&mut calls)?;
        }
    }
    let folder = std::env::var("OUT_DIR")?;
    std::fs::write(Path::new(&folder).join("functions.rs"), code)?;
    std::fs::write(Path::new(&folder).join("calls.rs"), calls + "    _ => return written_by_hand(name, given),\n}")?;
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
