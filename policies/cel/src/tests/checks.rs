use super::helpers::DECLARED;
use crate::Expression;

#[track_caller]
fn assert_refused(source: &str, cause: &str, position: &str) {
    let error = Expression::parse(source).check(DECLARED).unwrap_err();
    assert!(error.message.contains(cause), "{source}: {error:?}");
    assert_eq!(error.position.unwrap().to_string(), position, "{source}");
}

#[test]
fn what_can_never_work_is_refused_with_its_position() {
    for (source, cause, position) in [
        ("namespace.name ==", "Syntax error", "line 1, column 18"),
        ("'é' == namespace.name &&\n nope", "unknown variable", "line 2, column 2"),
        ("'é' + nope", "unknown variable", "line 1, column 7"),
        ("namespace.name.toLower()", "unknown function", "line 1, column 16"),
        ("namespace.name.split()", "takes 1 or 2", "line 1, column 16"),
        ("trim(namespace.name)", "is a method", "line 1, column 1"),
        ("namespace.metadata.name", "use name or labels", "line 1, column 1"),
        ("namespace.name.matches('(')", "no regular expression", "line 1, column 16"),
        (&"1 + ".repeat(200), "Syntax error", "line 1, column 801"),
        (&format!("{}1", "1 + ".repeat(200)), "too deeply", "line 1, column 1"),
    ] {
        assert_refused(source, cause, position);
    }
}

#[test]
fn a_slip_is_refused_with_its_likely_fix() {
    for (source, fix, column) in [
        ("true && namespace.labels.frozen != true", "write != 'true'", 33),
        ("namespace.labels.?env != 'prod'", "add .orValue('')", 23),
        ("!(namespace.labels[?'env'] in ['prod'])", "add .orValue('')", 28),
        ("namespace.labels.?env != null", "test with has(…)", 23),
        ("dyn(namespace.labels.frozen) != true", "write != 'true'; dyn(…) does not", 30),
        ("[dyn(namespace.name)].all(x, x != 1)", "write != '1'", 32),
        ("(has(json.a) ? dyn(namespace.name) : false) != true", "give string and bool", 14),
        ("(has(json.a) ? dyn(1) : 2.0) != 'a'", "give int and double", 14),
        ("namespace.labels.?env.trim()", "add .orValue('none')", 23),
        ("true ? namespace.labels.?env : 'a'", "add .orValue('none')", 6),
        ("namespace.labels.size > 1", "convert the string with int(…)", 23),
        ("!namespace.labels.frozen", "== 'true'", 1),
        ("has(namespace.label.team)", "did you mean labels?", 5),
        ("namespace.?lables.hasValue()", "did you mean labels?", 12),
        ("namspace.name", "did you mean namespace?", 1),
        ("namespace.labels.example.com", "in brackets", 1),
        ("namespace.name in ['a', 1]", "cannot mix string and int", 25),
        ("['a'].contains('a')", "write value in list", 7),
        ("namespace.labels.exists(k, v, v)", "not true or false", 31),
        ("namespace.labels.filter(k, v, true)", "value.filter(x, condition)", 18),
        ("namespace.name.split('-')[-1]", ".last()", 26),
        ("size(namespace.name) > int('ten')", "this always fails", 24),
        ("'%d'.format([namespace.name])", "not a value for %d", 14),
        ("quantity('1').isInteger()", "Kubernetes' quantity library", 1),
        ("format.dns1123Label().validate('a')", "Kubernetes' format library", 1),
    ] {
        assert_refused(source, fix, &format!("line 1, column {column}"));
    }
}

#[test]
fn a_costly_constant_hides_no_slip_after_it() {
    let digits = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let costly = (0..5).fold("true".to_owned(), |inner, _| format!("{digits}.all(n, {inner})"));
    let costly = [costly.as_str(); 10].join(" && ");
    assert!(Expression::parse(&costly).check(DECLARED).is_ok());
    for (slip, cause, column) in [
        ("int('ten') > 1", "this always fails", 1),
        ("namespace.name.matches('(')", "no regular expression", 16),
        ("{'a': true, 'a': has(json.a)}.a", "the same key twice", 1),
    ] {
        assert_refused(&format!("{costly} &&\n{slip}"), cause, &format!("line 2, column {column}"));
    }
}
