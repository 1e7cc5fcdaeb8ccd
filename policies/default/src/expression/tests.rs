use super::{ObjectMeta, Text, Validation, Variables};
use sakeeper_cel::{Expression, Fuel, Type};
use sakeeper_guest::v2::{Inputs, Namespace};

#[test]
fn what_cannot_be_read_is_refused_with_its_position() {
    for (source, cause, position) in [
        ("namespace.metadata.name", "use name, labels or annotations", "line 1, column 1"),
        ("true && item == 1", "add a forEach", "line 1, column 9"),
        ("has(account.labels.a)", "cannot read `account`", "line 1, column 5"),
        ("!('no access' in namespace.labels)", "no access", "line 1, column 18"),
    ] {
        let mut inputs = Inputs::default();
        let mut validation =
            Validation { has_account: false, item_type: None, inputs: &mut inputs };
        let error = validation.check(&Expression::parse(source), Type::require_bool).unwrap_err();
        assert!(error.message.contains(cause), "{source}: {error:?}");
        assert_eq!(error.position.unwrap().to_string(), position, "{source}");
    }
}

#[test]
fn a_brace_in_a_string_or_a_map_ends_no_template_and_what_is_filled_in_stays_text() {
    let namespace = Namespace::new("web").with_annotation("note", "${namespace.name}");
    let variables = Variables::new(ObjectMeta::of_namespace(&namespace));
    for (source, expected) in [
        ("<${'}' + {'a': 'b'}.a}>", "<}b>"),
        ("$${x} $5 ${ namespace.name }${1 + 1}", "${x} $5 web2"),
        ("${namespace.annotations.note}", "${namespace.name}"),
    ] {
        let text: Text = source.parse().unwrap();
        assert_eq!(text.render(&variables, &Fuel::new(100_000)).unwrap(), expected);
    }
}
