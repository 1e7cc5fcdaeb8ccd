//! The `Link` header, by which a registry continues a list: `</v2/…?last=x>; rel="next"`.

use http::HeaderMap;
use http::header::LINK;
use url::Url;

/// `page` is the URL that answered, which a relative link starts from.
pub fn next_page(headers: &HeaderMap, page: &Url) -> Option<Url> {
    let values = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links =
        values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let (target, _) =
        links.find(|(_, parameters)| parameters.split([';', ',']).any(is_rel_next))?;
    page.join(target).ok()
}

fn is_rel_next(parameter: &str) -> bool {
    let Some((name, value)) = parameter.split_once('=') else { return false };
    let mut relations = value.trim().trim_matches('"').split_whitespace();
    name.trim().eq_ignore_ascii_case("rel")
        && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(values: &[&str]) -> Option<String> {
        let headers = values.iter().map(|value| (LINK, value.parse().unwrap())).collect();
        next_page(&headers, &"https://r.example/v2/p?n=1".parse().unwrap()).map(String::from)
    }

    #[test]
    fn the_next_link_is_found_however_it_is_written() {
        for values in [
            &[r#"</v2/p?last=a,b>; rel="next""#][..],
            &["<https://r.example/v2/p?last=a,b>;REL=Next"],
            &[r#"<?last=a,b>; type="x"; rel="last next", </first>; rel="prev""#],
            &[r#"</first>; rel="prev", <p?last=a,b>; rel=next"#],
            &["</first>; rel=prev", "<?last=a,b>; rel=next"],
        ] {
            assert_eq!(next(values).unwrap(), "https://r.example/v2/p?last=a,b", "{values:?}");
        }
        assert_eq!(next(&[r#"</first>; rel="prev"; title="next""#, "><"]), None);
    }
}
