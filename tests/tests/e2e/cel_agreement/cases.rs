//! The expressions that are tried with every seed. Each gives a string.

pub const REFUSED_BY_BOTH: &[&str] = &[
    "string(NS.labels.frozen != true)",
    "string(NS.labels.?env != 'prod')",
    "string(!(NS.labels[?'env'] in ['prod', 'staging']))",
    "string(size(NS.name) == 2.0)",
    "string(size([NS.name, 1]))",
    "string(size([NS.name, dyn('a')]))",
    "string(size({'a': 1, 'b': 'c'}))",
    "string(has(NS.label.env))",
    "NS.?lables.env.orValue('')",
    "NS['name']",
    "NS.labels.in",
    "NS.labels.map(namespace, 'a')[0]",
    "string(NS.labels.all(k, k, true))",
    "string(NS.name.exists(c, true))",
    "'%d'.format([NS.name])",
    "'%s'.format([NS.name, 1])",
    "'%f'.format([1])",
    "NS.name.find('a**')",
    "NS.name.find('(?x)a')",
    "NS.name.find('a{1001}')",
    r"NS.name.find(r'(a)\1')",
    r"NS.name.find(r'[a-\d]')",
    "[NS.name].sort()[0]",
    "[NS.name].sortBy(x, x)[0]",
    "[NS.name].distinct()[0]",
    "[[NS.name]].flatten()[0]",
    "[NS.name].slice(0, 1)[0]",
    "[NS.name].reverse()[0]",
    "string(lists.range(1)[0])",
];

pub const ACCEPTED_BY_BOTH: &[&str] = &[
    "NS.labels.?namespace.orValue('none')",
    "string(has(NS.labels.namespace) && has(NS.labels.if))",
    "string(NS.labels.exists(k, v, k == v))",
    "string(sets.contains(['db', 'web-prod'], [NS.name]))",
    "string(['a', 'db'].indexOf(NS.name))",
    r"string(NS.labels.if.matches(r'^[\w-.]+$'))",
    r"string('\v'.matches(r'\s')) + 'a{,2}'.find('a{,2}')",
    "string(size([dyn(NS.name), dyn(1)]) + size([[], [1]]))",
    "string([1.5].filter(x, x > 2.0).sum() + 0.5)",
    "string(optional.unwrap([NS.labels.?env]).size())",
    "string(has(NS.?labels.env))",
    "string(has(NS.annotations)) + string(has(NS.labels)) + string(has(NS.name))",
    "string(NS.?annotations.hasValue()) + string([NS].all(n, has(n.annotations)))",
    "NS.?annotations.orValue({'apps': 'none'})[?'apps'].orValue('')",
    "'aAcCxX_1'.findAll('(?i)[[:^lower:]]').join() + 'aAcCxX_1'.findAll('(?i)[X-b]').join()",
    "'aAcCxX_1'.findAll('(?i)[^[:^upper:]]').join() + 'aAcCxX_1'.findAll('((?i))[X-b]').join()",
    "string(NS.name.indexOf('a', 30)) + string(NS.name.indexOf('', 30))",
    "string(dyn(size(NS.name)) == 8.0)",
    "string([2u].filter(x, x > 2u).sum() + 1u)",
    "string(['a', 'b'].transformMap(i, v, v)[1])",
    "string(double('1e21')) + string(123456.0) + string(0.00001) + string(-1.0 / 0.0)",
    "'%b %o %X %.1f%%'.format([5, 8u, 255, 1.26])",
];

/// Each with the reason that sakeeper gives. The manual lists these.
pub const REFUSED_ONLY_BY_SAKEEPER: &[(&str, &str)] = &[
    ("string(NS.labels.?env != null)", "what is missing is not null"),
    ("string(NS != null)", "what is missing is not null"),
    ("string(dyn(NS.labels.frozen) != true)", "dyn(…) does not change that"),
    ("string((has(NS.labels.a) ? dyn(NS.labels.a) : false) != true)", "give string and bool"),
    ("string(1 / 0)", "this always fails"),
    ("NS.name.split('-')[-1]", "this always fails"),
    ("{'a': NS.name, 'a': ''}.a", "the same key twice"),
    ("string(size({1.5: NS.name}))", "not a map's key"),
    ("string('no access' in NS.labels)", "no access"),
    ("NS.generateName", "unknown field"),
    (r"NS.name.find(r'\pL')", "does not have Unicode classes"),
    ("string(quantity('1Gi').isInteger())", "Kubernetes' quantity library"),
    ("url('https://example.com').getHost()", "Kubernetes' URL library"),
    ("string(ip('192.0.2.1').family())", "Kubernetes' IP and CIDR libraries"),
    ("string(isCIDR(NS.name))", "Kubernetes' IP and CIDR libraries"),
    ("string(semver('1.2.3').major())", "Kubernetes' semver library"),
    ("string(format.dns1123Label().validate(NS.name).hasValue())", "Kubernetes' format library"),
    ("string(duration('1h'))", "Kubernetes' timestamps and durations"),
];

pub const REFUSED_ONLY_BY_KUBERNETES: &[&str] =
    &["NS.name.reverse()", "NS.annotations.`example.com/note`"];

/// In a namespace that has none, it fails in Kubernetes and is 0 in sakeeper.
pub const COUNT_OF_ANNOTATIONS: &str = "string(size(NS.annotations))";

pub struct DifferentValue {
    pub expression: &'static str,
    pub kubernetes: &'static str,
    /// `None` is a failure.
    pub sakeeper: Option<&'static str>,
}

pub const DIFFERENT_VALUES: &[DifferentValue] = &[
    DifferentValue {
        expression: "string(NS.labels.missing in [])",
        kubernetes: "false",
        sakeeper: None,
    },
    DifferentValue {
        expression: "'%s'.format([['a']])",
        kubernetes: r#"["a"]"#,
        sakeeper: Some("[a]"),
    },
    DifferentValue {
        expression: "'%.1f'.format([1234.5])",
        kubernetes: "1,234.5",
        sakeeper: Some("1234.5"),
    },
    DifferentValue {
        expression: "string('Ü'.matches('(?i)ü'))",
        kubernetes: "true",
        sakeeper: Some("false"),
    },
];
