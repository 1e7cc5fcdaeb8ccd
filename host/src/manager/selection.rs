//! `--controllers`, as kube-controller-manager reads it.

pub const TOKENS: &str = "serviceaccount-token-controller";
pub const ACCOUNTS: &str = "serviceaccount-controller";

/// Each also answers to its name without `-controller`.
fn is_about(mention: &str, controller: &str) -> bool {
    let name = mention.strip_prefix('-').unwrap_or(mention);
    name == controller || Some(name) == controller.strip_suffix("-controller")
}

pub fn check_controller(mention: &str) -> Result<String, String> {
    let known = mention == "*" || is_about(mention, TOKENS) || is_about(mention, ACCOUNTS);
    known.then(|| mention.into()).ok_or(format!("the controllers are {TOKENS} and {ACCOUNTS}"))
}

/// The first mention of a controller decides, and `*` enables those that have none.
pub fn is_enabled(mentions: &[String], controller: &str) -> bool {
    let first = mentions.iter().find(|mention| is_about(mention, controller));
    first.map_or_else(|| mentions.iter().any(|text| text == "*"), |text| !text.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controllers_are_chosen_as_in_kube_controller_manager() {
        let [tokens, accounts] = [TOKENS, ACCOUNTS];
        for (flag, expected) in [
            ("*", &[tokens, accounts][..]),
            ("serviceaccount,serviceaccount-token", &[tokens, accounts]),
            ("serviceaccount-controller", &[accounts]),
            ("*,-serviceaccount", &[tokens]),
            ("-serviceaccount-token,serviceaccount-token-controller,*", &[accounts]),
            ("serviceaccount,-serviceaccount", &[accounts]),
            ("-serviceaccount", &[]),
        ] {
            let mentions: Vec<String> =
                flag.split(',').map(|text| check_controller(text).unwrap()).collect();
            assert_eq!(
                [tokens, accounts]
                    .into_iter()
                    .filter(|name| is_enabled(&mentions, name))
                    .collect::<Vec<_>>(),
                expected,
                "{flag}"
            );
        }
        assert!(
            ["namespace", "-*", "", "--serviceaccount"]
                .iter()
                .all(|text| check_controller(text).is_err())
        );
    }
}
