//! Which keys of a Docker config file's `auths` are for a repository, by the kubelet's rules.
//!
//! A key is a host and maybe a path. The ports must be the same, the hosts must match label by
//! label, and the key's path must be the start of the repository's. For `eu.example.com/org/app`,
//! the keys `eu.example.com/org`, `https://eu.example.com/v1/` and `*.example.com` all match, and
//! are tried in that order.

use wildmatch::WildMatch;

const DOCKER_HUB: &str = "docker.io";

pub fn is_docker_hub(registry: &str) -> bool {
    [DOCKER_HUB, "index.docker.io", "registry-1.docker.io"].contains(&registry)
}

/// In the order in which to try them.
pub fn matching_keys<'a>(
    keys: impl IntoIterator<Item = &'a str>,
    registry: &str,
    repository: &str,
) -> Vec<&'a str> {
    let registry = registry.to_ascii_lowercase();
    let mut matching: Vec<Key> = keys.into_iter().map(Key::parse).collect();
    matching.retain(|key| key.matches(&registry, repository));
    // In reverse order a longer path comes before its start, and a name before a `*`.
    matching.sort_by(|a, b| b.normalized().cmp(&a.normalized()).then(a.written.cmp(b.written)));
    matching.into_iter().map(|key| key.written).collect()
}

struct Key<'a> {
    written: &'a str,
    /// With its port.
    host: String,
    /// Without the first slash.
    path: &'a str,
}

impl<'a> Key<'a> {
    fn parse(written: &'a str) -> Self {
        let address = written.strip_prefix("https://").or(written.strip_prefix("http://"));
        let address = address.unwrap_or(written);
        let (host, path) = address.split_once('/').unwrap_or((address, ""));
        // These name a version of the registry's API, and no repository.
        let path = path.strip_prefix("v1/").or(path.strip_prefix("v2/")).unwrap_or(path);
        let mut host = host.to_ascii_lowercase();
        if is_docker_hub(&host) {
            host = DOCKER_HUB.to_owned();
        }
        Self { written, host, path }
    }

    fn normalized(&self) -> String {
        format!("{}/{}", self.host, self.path)
    }

    fn matches(&self, registry: &str, repository: &str) -> bool {
        let is_for_host = host_matches(&self.host, registry)
            || (is_docker_hub(registry) && host_matches(&self.host, DOCKER_HUB));
        is_for_host && repository.starts_with(self.path)
    }
}

fn host_matches(pattern: &str, host: &str) -> bool {
    // The kubelet reads a key as a URL, in which a `?` is no wildcard.
    if pattern.contains('?') {
        return false;
    }
    let (pattern, pattern_port) = pattern.rsplit_once(':').unwrap_or((pattern, ""));
    let (host, port) = host.rsplit_once(':').unwrap_or((host, ""));
    let globs: Vec<&str> = pattern.split('.').collect();
    let labels: Vec<&str> = host.split('.').collect();
    pattern_port == port
        && globs.len() == labels.len()
        && globs.iter().zip(labels).all(|(glob, label)| WildMatch::new(glob).matches(label))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(key: &str, image: &str) -> bool {
        let (registry, repository) = image.split_once('/').unwrap();
        !matching_keys([key], registry, repository).is_empty()
    }

    #[test]
    fn a_key_may_have_a_scheme_an_api_version_a_path_and_globs() {
        for key in [
            "eu.example.com",
            "eu.example.com/",
            "EU.example.com",
            "http://eu.example.com",
            "https://eu.example.com/",
            "https://eu.example.com/v1/",
            "eu.example.com/v2/",
            "https://eu.example.com/v2/org",
            "eu.example.com/org",
            "eu.example.com/org/",
            "eu.example.com/org/app",
            "eu.example.com/or",
            "*.example.com",
            "e*.*.com/org",
            "https://*.*.*/v1/",
        ] {
            assert!(matches(key, "eu.example.com/org/app"), "{key}");
        }
    }

    #[test]
    fn a_key_for_another_host_or_path_does_not_match() {
        for key in [
            "",
            "*",
            "*.com",
            "example.com",
            "*.eu.example.com",
            "eu.example.com.*",
            "eu.example.co",
            "e?.example.com",
            "eu.example.com:443",
            "eu.example.com/other",
            "https://eu.example.com/other",
            "https://eu.example.com/v2",
            "eu.example.com/org/app/",
            "eu.example.com/*",
            "other.com/eu.example.com",
            "eu.example.com@other.com",
        ] {
            assert!(!matches(key, "eu.example.com/org/app"), "{key}");
        }
    }

    #[test]
    fn the_port_must_be_the_same_and_takes_no_glob() {
        assert!(matches("*.example.com:5000/org", "eu.example.com:5000/org/app"));
        for key in ["eu.example.com", "eu.example.*", "eu.example.com:*", "eu.example.com:500"] {
            assert!(!matches(key, "eu.example.com:5000/org/app"), "{key}");
        }
    }

    #[test]
    fn the_most_specific_key_is_first_however_the_file_is_ordered() {
        let expected = [
            "eu.example.com/org/app",
            "https://eu.example.com/org",
            "eu.example.com",
            "https://eu.example.com/v1/",
            "*.example.com/org",
            "*.example.com",
            "*.*.com",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let mut keys = expected;
            random.shuffle(&mut keys);
            assert_eq!(matching_keys(keys, "eu.example.com", "org/app"), expected);
        }
    }

    #[test]
    fn a_path_on_docker_hub_counts_under_each_of_its_names() {
        let keys = ["https://index.docker.io/v1/", "docker.io/other", "docker.io/org"];
        for registry in ["docker.io", "index.docker.io", "registry-1.docker.io"] {
            assert_eq!(matching_keys(keys, registry, "org/app"), [keys[2], keys[0]]);
        }
    }
}
