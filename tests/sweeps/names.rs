//! Narrowing a sweep to the cases that a variable names.

/// The cases that `variable` names, separated by commas, or else those that `default` names. `all` stands for every case.
pub fn choose<T>(variable: &str, default: &str, cases: Vec<T>, name_of: impl Fn(&T) -> &str) -> Vec<T> {
    let list = std::env::var(variable).unwrap_or(default.into());
    narrow(&list, cases, name_of).unwrap_or_else(|mistake| panic!("{variable}: {mistake}"))
}

/// A name that fits no case is a mistake, or the sweep would pass without having tried it.
fn narrow<T>(list: &str, mut cases: Vec<T>, name_of: impl Fn(&T) -> &str) -> Result<Vec<T>, String> {
    if cases.is_empty() {
        return Err("there is no case to choose from".into());
    }
    if list != "all" {
        let (names, known) = (Vec::from_iter(list.split(',')), Vec::from_iter(cases.iter().map(&name_of)));
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            return Err(format!("{unknown:?} is none of {}", known.join(", ")));
        }
        cases.retain(|case| names.contains(&name_of(case)));
    }
    Ok(cases)
}

#[test]
fn every_name_must_fit_a_case() {
    let among = |list: &str, cases: &[&'static str]| narrow(list, cases.to_vec(), |case| case);
    assert_eq!(among("all", &["a", "b"]), Ok(vec!["a", "b"]));
    assert_eq!(among("c,a", &["a", "b", "c"]), Ok(vec!["a", "c"]));
    assert_eq!(among("a,bb", &["a", "b"]), Err(r#""bb" is none of a, b"#.into()));
    assert!(among("", &["a"]).is_err() && among("all", &[]).is_err());
}
