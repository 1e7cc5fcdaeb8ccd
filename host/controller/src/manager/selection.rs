//! `--controllers`, as kube-controller-manager reads it.

pub const TOKENS: &str = "serviceaccount-token-controller";
pub const ACCOUNTS: &str = "serviceaccount-controller";

/// Whether an item of the flag names this controller. The suffix `-controller` may be left out.
fn is_about(mention: &str, controller: &str) -> bool {
    let name = mention.strip_prefix('-').unwrap_or(mention);
    name == controller || Some(name) == controller.strip_suffix("-controller")
}

pub fn check_controller(mention: &str) -> Result<String, String> {
    if mention == "*" || is_about(mention, TOKENS) || is_about(mention, ACCOUNTS) {
        Ok(mention.to_owned())
    } else {
        Err(format!("the controllers are {TOKENS} and {ACCOUNTS}"))
    }
}

/// The first mention of a controller decides, and `*` enables those that have none.
pub fn is_enabled(mentions: &[String], controller: &str) -> bool {
    match mentions.iter().find(|mention| is_about(mention, controller)) {
        Some(mention) => !mention.starts_with('-'),
        None => mentions.iter().any(|mention| mention == "*"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controllers_are_chosen_as_in_kube_controller_manager() {
        for (flag, expected) in [
            ("*", &[TOKENS, ACCOUNTS][..]),
            ("serviceaccount,serviceaccount-token", &[TOKENS, ACCOUNTS]),
            ("serviceaccount-controller", &[ACCOUNTS]),
            ("*,-serviceaccount", &[TOKENS]),
            ("-serviceaccount-token,serviceaccount-token-controller,*", &[ACCOUNTS]),
            ("serviceaccount,-serviceaccount", &[ACCOUNTS]),
            ("-serviceaccount", &[]),
        ] {
            let mentions: Vec<String> =
                flag.split(',').map(|text| check_controller(text).unwrap()).collect();
            let enabled: Vec<&str> =
                [TOKENS, ACCOUNTS].into_iter().filter(|name| is_enabled(&mentions, name)).collect();
            assert_eq!(enabled, expected, "{flag}");
        }
        for unknown in ["namespace", "-*", "", "--serviceaccount"] {
            assert!(check_controller(unknown).is_err(), "{unknown}");
        }
    }
}
