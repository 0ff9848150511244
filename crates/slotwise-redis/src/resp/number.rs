//! Numbers as Redis reads and writes them.

/// An integer in its one canonical spelling: no plus sign, no leading zero, no space.
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        b"0" => return Some(0),
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if !matches!(digits, [b'1'..=b'9', ..]) {
        return None;
    }
    digits.iter().try_fold(0_i64, |number, &digit| {
        let digit = char::from(digit).to_digit(10)?;
        number.checked_mul(10)?.checked_add(sign * i64::from(digit))
    })
}

/// A float, rounded to an infinity or to zero when it is beyond what an `f64` holds. Never NaN.
pub fn parse_rounded_float(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|number: &f64| !number.is_nan())
}

/// A float that an `f64` holds, or an infinity that is spelled out. Never NaN.
pub fn parse_float(text: &[u8]) -> Option<f64> {
    let number = parse_rounded_float(text)?;
    let mut mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let out_of_range =
        (number == 0.0 || number.is_infinite()) && mantissa.any(|byte| matches!(byte, b'1'..=b'9'));
    (!out_of_range).then_some(number)
}

/// The shortest text that reads back as this float, with an exponent where Redis has one.
pub fn format_float(number: f64) -> String {
    if number == 0.0 || !number.is_finite() {
        return number.to_string();
    }
    if number.fract() == 0.0 && number.abs() <= (i64::MAX / 2) as f64 {
        return (number as i64).to_string();
    }
    let scientific = format!("{number:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let last_place = exponent + 1 - mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    match last_place {
        -6..=7 => number.to_string(),
        ..0 if exponent.abs() < 4 => number.to_string(),
        _ => format!("{mantissa}e{exponent:+}"),
    }
}

/// The text that `INCRBYFLOAT` stores for the sum of two floats, unless it is not finite.
///
/// Redis adds in C's `long double`, whose spare digits hold any `i64` and make 0.1 + 0.2 come out
/// as 0.3. Rounding to the decimal places of the operands has the same effect.
pub fn format_sum(left: &[u8], right: &[u8]) -> Option<String> {
    if let (Some(left), Some(right)) = (parse_integer(left), parse_integer(right)) {
        return Some((i128::from(left) + i128::from(right)).to_string());
    }
    let (left, right) = (parse_float(left)?, parse_float(right)?);
    let places = |number: f64| number.to_string().split_once('.').map_or(0, |(_, rest)| rest.len());
    let places = places(left).max(places(right)).min(17);
    let sum: f64 = format!("{:.places$}", left + right).parse().ok()?;
    // Adding zero turns -0 into 0.
    sum.is_finite().then(|| (sum + 0.0).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_have_one_spelling() {
        for number in [0, 7, -7, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(number.to_string().as_bytes()), Some(number));
        }
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808"] {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn floats_out_of_range_are_refused() {
        assert_eq!(parse_float(b"-inf"), Some(f64::NEG_INFINITY));
        assert_eq!(parse_float(b"0e5"), Some(0.0));
        for text in ["", "nan", " 1", "1e999", "1e-999"] {
            assert_eq!(parse_float(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn floats_are_written_as_redis_writes_them() {
        let written = [3.0, 0.1, -0.0, 1e20, 1.5e-7, f64::NEG_INFINITY].map(format_float);
        assert_eq!(written, ["3", "0.1", "-0", "1e+20", "1.5e-7", "-inf"]);
        assert_eq!(format_sum(b"0.1", b"0.2").unwrap(), "0.3");
        assert_eq!(format_sum(b"5.0e3", b"2.0e2").unwrap(), "5200");
        assert_eq!(format_sum(b"9223372036854775806", b"1").unwrap(), i64::MAX.to_string());
        assert_eq!(format_sum(b"1e308", b"1e308"), None);
    }
}
