//! Generates expressions from forms such as `<string>.split(<string>)`.
//!
//! Now and then a hole is filled with another type than it asks for. No form depends on the order
//! of a map's keys, which Kubernetes leaves to chance.

use fastrand::Rng;

struct Sort {
    hole: &'static str,
    /// How to turn the hole into a string.
    as_string: &'static str,
    /// Each of these is a list of forms, with ` ; ` between them. Leaves have no holes.
    leaves: &'static str,
    forms: &'static str,
}

const SORTS: &[Sort] = &[
    Sort {
        hole: "<bool>",
        as_string: "string(<bool>)",
        leaves: "true ; false ; has(NS.labels.env) ; has(NS.labels.namespace) ; ('count' in NS.labels)",
        forms: "!<bool> ; (<bool> && <bool>) ; (<bool> || <bool>) ; (<bool> ? <bool> : <bool>) ; \
            (<string> == <string>) ; (<string> != <string>) ; (<string> < <string>) ; (<int> != <int>) ; \
            (<int> >= <int>) ; (<int> < <double>) ; (<uint> <= <int>) ; (<double> == <double>) ; \
            (<bool> != <bool>) ; (<optional> == <optional>) ; (<strings> == <strings>) ; (<map> != <map>) ; \
            (<string> in <strings> + ['db']) ; (<int> in <ints> + [2]) ; (<string> in NS.labels) ; (<string> in [<map>][0]) ; has(<map>.env) ; \
            <string>.startsWith(<string>) ; <string>.endsWith(<string>) ; <string>.contains(<string>) ; \
            <string>.matches(<pattern>) ; <optional>.hasValue() ; bool(<string>) ; \
            <strings>.all(x, x != <string>) ; <strings>.exists(x, int(x) > <int>) ; \
            <ints>.exists_one(x, x > <int>) ; <map>.exists(k, k == <string>) ; \
            <map>.exists(k, v, v == <string>) ; <strings>.all(i, v, i < <int> || v == <string>) ; \
            <map>.existsOne(k, v, size(v) > <int>) ; <strings>.isSorted() ; <ints>.isSorted() ; \
            sets.contains(<strings>, <strings>) ; sets.intersects(<strings>, <strings>) ; \
            sets.equivalent(<ints>, <ints>) ; (type(<string>) == string) ; (dyn(<int>) == <double>)",
    },
    Sort {
        hole: "<string>",
        as_string: "<string>",
        leaves: "'' ; 'prod' ; ',' ; 'o' ; '3' ; 'ü' ; 'true' ; NS.name ; NS.name ; NS.labels.env ; \
            NS.labels['count'] ; NS.labels.frozen ; NS.labels.namespace ; NS.labels.if ; \
            NS.annotations.apps ; NS.annotations['example.com/note']",
        forms: "(<string> + <string>) ; (<bool> ? <string> : <string>) ; <optional>.orValue(<string>) ; \
            <optional>.value() ; <string>.lowerAscii() ; <string>.upperAscii() ; <string>.trim() ; \
            <string>.replace(<string>, <string>) ; <string>.replace(<string>, <string>, <int>) ; \
            <string>.substring(<int>) ; <string>.substring(<int>, <int>) ; <string>.charAt(<int>) ; \
            <string>.find(<pattern>) ; <strings>.join() ; <strings>.join(<string>) ; <strings>[<int>] ; \
            <strings>.min() ; <strings>.max() ; <map>[<string>] ; <map>.env ; string(<int>) ; \
            string(bytes(<string>)) ; strings.quote(<string>) ; '%s-%d'.format([<string>.trim(), <int>]) ; \
            '%x %s'.format([<string>, !<bool>]) ; dyn(<string>)",
    },
    Sort {
        hole: "<int>",
        as_string: "string(<int>)",
        leaves: "0 ; 1 ; 1 ; 2 ; 3 ; (-1) ; 9223372036854775807 ; size(NS.name) ; int(NS.labels.count)",
        forms: "(<int> + <int>) ; (<int> - <int>) ; (<int> * <int>) ; (<int> / <int>) ; (<int> % <int>) ; \
            (-<int>) ; size(<string>) ; <strings>.size() ; size(<map>) ; int(<string>) ; int(<double>) ; \
            int(<uint>) ; <string>.indexOf(<string>) ; <string>.lastIndexOf(<string>) ; \
            <string>.indexOf(<string>, <int>) ; <string>.lastIndexOf(<string>, <int>) ; \
            <strings>.indexOf(<string>) ; <ints>.lastIndexOf(<int>) ; <ints>.sum() ; <ints>.min() ; \
            <ints>.max() ; <ints>[?<int>].orValue(<int>)",
    },
    Sort {
        hole: "<uint>",
        as_string: "string(<uint>)",
        leaves: "0u ; 2u ; uint(size(NS.name))",
        forms: "(<uint> - <uint>) ; (<uint> * <uint>) ; (<uint> % <uint>) ; uint(<int>) ; uint(<string>) ; \
            uint(<double>)",
    },
    Sort {
        hole: "<double>",
        as_string: "string(<double>)",
        leaves: "0.5 ; 3.0 ; 1e6 ; (-2.5e-5) ; double(size(NS.name))",
        forms: "(<double> + <double>) ; (<double> * <double>) ; (<double> / <double>) ; (-<double>) ; \
            double(<int>) ; double(<string>) ; (<ints>.map(x, double(x)).sum() + 0.5)",
    },
    Sort {
        hole: "<optional>",
        as_string: "<optional>.orValue('none')",
        leaves: "NS.labels.?env ; NS.labels[?'frozen'] ; NS.labels.?namespace ; NS.?labels.count ; \
            NS.?name ; optional.none()",
        forms: "optional.of(<string>) ; optional.ofNonZeroValue(<string>) ; <optional>.or(<optional>) ; \
            <map>[?<string>] ; <map>.?env ; <strings>[?<int>] ; <optional>.optMap(x, x + <string>) ; \
            <optional>.optFlatMap(x, <map>[?x]) ; <strings>.first() ; <strings>.last()",
    },
    Sort {
        hole: "<strings>",
        as_string: "<strings>.join('|')",
        leaves: "['prod', 'db'] ; [NS.name] ; [] ; NS.name.split('-') ; NS.annotations.apps.split(',')",
        forms: "[<string>, <string>] ; [?<optional>, <string>] ; (<strings> + <strings>) ; \
            <string>.split(<string>) ; <string>.split(<string>, <int>) ; <string>.findAll(<pattern>) ; \
            <string>.findAll(<pattern>, <int>) ; <strings>.filter(x, x != <string>) ; \
            <strings>.map(x, x + <string>) ; <ints>.map(x, x > <int>, string(x)) ; \
            <strings>.transformList(i, v, v + string(i)) ; <strings>.transformList(i, v, i != <int>, v) ; \
            [<optional>, <optional>].unwrapOpt()",
    },
    Sort {
        hole: "<ints>",
        as_string: "<ints>.map(n, string(n)).join('|')",
        leaves: "[1, 2, 2] ; [3, size(NS.name)]",
        forms: "[<int>, <int>] ; (<ints> + <ints>) ; <strings>.map(x, size(x)) ; <ints>.filter(x, x < <int>)",
    },
    Sort {
        hole: "<map>",
        as_string: "[<map>].map(m, string(size(m)) + m[?'env'].orValue('none'))[0]",
        leaves: "NS.labels ; NS.annotations ; {'env': 'dev', 'db': NS.name}",
        forms: "{<string>: <string>} ; {'a': <string>, ?'env': <optional>} ; \
            <map>.transformMap(k, v, k + v) ; <map>.transformMap(k, v, v != <string>, v) ; \
            <map>.transformMapEntry(k, v, {v: k})",
    },
    Sort {
        hole: "<pattern>",
        as_string: "NS.annotations[?'example.com/note'].orValue(NS.name).findAll(<pattern>).join('|')",
        leaves: r"'^[a-z]+$' ; r'[\w-.]+' ; r'\d*' ; '(?i)PROD|c' ; r'[^\s,]+' ; '{a}' ; r'\<b\>' ; '' ; '('",
        forms: r"'[[:alpha:]]{2,3}?' ; r'\Q1.5\E' ; '[]a[]' ; '[a-c-e&&]' ; r'\bd|\x{fc}.' ; r'(?P<n>\055)'",
    },
];

/// One hole in this many gets a type by chance.
const SLIP_ODDS: u32 = 14;

pub fn expression(rng: &mut Rng) -> String {
    // The first sorts have the most forms.
    let sort = &SORTS[rng.usize(..SORTS.len()).min(rng.usize(..SORTS.len() + 2))];
    let depth = rng.u32(1..=3);
    fill(rng, sort.as_string, depth)
}

fn fill(rng: &mut Rng, form: &str, depth: u32) -> String {
    let holes = SORTS.iter().filter_map(|sort| Some((form.find(sort.hole)?, sort)));
    let Some((start, mut sort)) = holes.min_by_key(|(start, _)| *start) else {
        return form.to_owned();
    };
    let rest = &form[start + sort.hole.len()..];
    if rng.u32(..SLIP_ODDS) == 0 {
        let other = &SORTS[rng.usize(..SORTS.len())];
        // A loop takes a map in place of a list, and would show the order of its keys.
        if other.hole != "<map>" || !matches!(sort.hole, "<strings>" | "<ints>") {
            sort = other;
        }
    }
    let choices = if depth == 0 { sort.leaves } else { sort.forms };
    let choices: Vec<&str> = choices.split(" ; ").collect();
    let choice = choices[rng.usize(..choices.len())];
    let inner_depth = rng.u32(depth.saturating_sub(2)..=depth.saturating_sub(1));
    let filling = fill(rng, choice, inner_depth);
    format!("{}{filling}{}", &form[..start], fill(rng, rest, depth))
}
