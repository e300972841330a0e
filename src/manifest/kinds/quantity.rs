//! Kubernetes' quantities, such as `10Gi`.

use serde_json::Value;

const SUFFIXES: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The amount in whole units, rounded up.
pub fn parse(quantity: &Value) -> Option<u64> {
    amount(quantity).map(|amount| amount.ceil() as u64)
}

pub fn amount(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else { return quantity.as_f64() };
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let suffix = &text[number.len()..];
    let power = |suffixes: [&str; 6]| suffixes.iter().position(|known| *known == suffix).map(|index| index as i32 + 1);
    Some(match (suffix, power(SUFFIXES), power(BINARY_SUFFIXES)) {
        ("", ..) => number.parse().ok()?,
        ("m", ..) => format!("{number}e-3").parse().ok()?,
        (_, Some(power), _) => format!("{number}e{}", power * 3).parse().ok()?,
        (.., power) => number.parse::<f64>().ok()? * 1024_f64.powi(power?),
    })
}

/// With the largest binary suffix that loses nothing.
pub fn show(amount: u64) -> String {
    match (amount.trailing_zeros() / 10).min(6) {
        power if power == 0 || amount == 0 => amount.to_string(),
        power => format!("{}{}", amount >> (10 * power), BINARY_SUFFIXES[power as usize - 1]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn quantities_are_read_in_every_notation() {
        for (quantity, expected) in [
            (json!(3), Some(3)),
            (json!("3"), Some(3)),
            (json!("1500m"), Some(2)),
            (json!("1.1k"), Some(1100)),
            (json!("2e3"), Some(2000)),
            (json!("1E"), Some(10_u64.pow(18))),
            (json!("1.5Gi"), Some(3 << 29)),
            (json!("1GB"), None),
            (json!(""), None),
            (json!(null), None),
        ] {
            assert_eq!(parse(&quantity), expected, "{quantity}");
        }
        assert_eq!([0, 1000, 3 << 29].map(show), ["0", "1000", "1536Mi"]);
    }
}
