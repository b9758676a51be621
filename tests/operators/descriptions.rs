//! Every operator is described and tested, and the untyped form refuses what the typed one could not express.

use std::collections::BTreeSet;

use gradiance::operator::{AnyGrad, Arguments, Kind, Role, Value};
use gradiance::{Device, Result, Vec2, Vec3, find_operator, operators};

use crate::registry;
use crate::support::assert_refused;

#[test]
fn every_public_operator_has_a_schema() {
    let has_pass = |line: &'static str| {
        let path = line.strip_prefix("pub fn gradiance::")?.split('(').next()?;
        let (family, rest) = path.strip_suffix("::forward").or(path.strip_suffix("::apply"))?.split_once("::")?;
        (family != "operator").then(|| (family, rest.split('<').next().unwrap()))
    };
    let public: BTreeSet<_> = include_str!("../../docs/api.txt").lines().filter_map(has_pass).collect();
    let described = operators().map(|operator| (operator.schema.family(), operator.schema.type_name));
    assert_eq!(public, described.filter(|(_, name)| !name.starts_with("Build")).collect());
}

#[test]
fn every_operator_has_a_registry_entry_or_builds_a_plan_for_one() {
    let schemas = || registry::all().map(|entry| &entry.described.schema);
    let kinds = schemas().flat_map(|schema| schema.parameters()).map(|parameter| parameter.kind);
    let builders = kinds.filter_map(|kind| if let Kind::Prepared(builder) = kind { Some(builder) } else { None });
    let tested: BTreeSet<_> = schemas().map(|schema| schema.name).chain(builders).collect();
    assert_eq!(tested, operators().map(|operator| operator.schema.name).collect());
    assert_eq!(tested.len(), operators().count(), "two operators share a name");
}

#[test]
fn schemas_name_only_what_exists() {
    for schema in operators().map(|operator| &operator.schema) {
        let is_output = |name: &&str| schema.outputs.iter().any(|output| output.name == *name);
        assert!(schema.upstream.iter().all(is_output), "{}", schema.name);
        assert!(schema.grads.iter().all(|name| schema.parameter(name).is_some()), "{}", schema.name);
        assert_eq!(schema.upstream.is_empty(), schema.grads.is_empty(), "{}", schema.name);
        assert!(!schema.doc.is_empty() && !schema.outputs.is_empty(), "{}", schema.name);
        for parameter in schema.parameters() {
            assert_eq!(parameter.default().is_some(), parameter.role == Role::Option, "{}", parameter.name);
            if parameter.role == Role::Saved && parameter.kind != Kind::Prepared(schema.name) {
                assert!(is_output(&&parameter.name["saved_".len()..]), "{}", parameter.name);
            }
        }
    }
}

#[test]
fn mistakes_in_an_untyped_call_are_named() -> Result<()> {
    let cpu = Device::cpu();
    let vectors = cpu.full(Vec3::ONE, [2])?;
    let pairs = cpu.full(Vec2::ONE, [2])?;
    let indices = cpu.zeros::<i32>([2, 3])?;
    let mut grad = vectors.zeros_like()?;
    assert_refused(find_operator("lambart"), &["lambart"]);

    let mut call = Arguments::new(find_operator("lambert")?, &cpu).with("normal", vectors.view())?;
    assert_refused(call.forward(), &["lambert", "`to_light`", "missing"]);
    assert_refused(call.set("light", vectors.view()), &["\"light\"", "to_light"]);
    assert_refused(call.set("to_light", pairs.view()), &["`to_light`", "[2, 2]", "[3]"]);
    assert_refused(call.set("to_light", indices.view()), &["`to_light`", "I32", "F32"]);
    assert_refused(call.clone().with("to_light", true)?.forward(), &["`to_light`", "Bool"]);

    call.set("to_light", vectors.view())?;
    assert_refused(call.apply(vec![]), &["apply"]);
    assert_refused(call.forward_into(vec![("colour".into(), grad.view_mut().into())]), &["`targets`", "colour"]);
    assert_refused(call.backward(vec![], vec![("normal".into(), AnyGrad::set(grad.view_mut()))]), &["`upstream`"]);

    let loss =
        Arguments::new(find_operator("image_loss")?, &cpu).with("image", pairs.view())?.with("target", pairs.view())?;
    assert_refused(loss.with("metric", "huber")?.forward(), &["`metric`", "huber", "relmse"]);
    let encoding = Arguments::new(find_operator("positional_encoding")?, &cpu).with("x", pairs.view())?;
    assert_refused(encoding.with("frequencies", Value::Integer(-1))?.forward(), &["`frequencies`", "-1", "usize"]);
    Ok(())
}
