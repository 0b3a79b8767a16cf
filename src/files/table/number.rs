//! Numbers as people write them: `12.5`, `12,5`, `1 234,5`, `1,234.5`, `12%`, `n/a`.

use super::Decimal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Missing,
    Number(Number),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    /// For [`Mark::Unsure`], the value if the mark is a decimal one.
    pub value: f64,
    pub mark: Mark,
    pub percent: bool,
}

/// What a number's spelling says about the decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Silent,
    Sure(Decimal),
    /// As in `1,234`: this mark is a decimal one, or it sets off thousands.
    Unsure(Decimal),
}

/// Reads a trimmed cell; `None` if it is neither a finite number nor a way to say "missing".
pub fn read(cell: &str) -> Option<Reading> {
    let bare = cell.strip_suffix('%').map(str::trim_end);
    let text = bare.unwrap_or(cell);
    let (value, mark) = match text.parse::<f64>() {
        Ok(value) if value.is_finite() => (value, lone_mark(text, '.', Decimal::Point)),
        Ok(value) if value.is_infinite() => return None,
        Ok(_) => return Some(Reading::Missing),
        Err(_) if is_missing(cell) => return Some(Reading::Missing),
        Err(_) => with_marks(text).filter(|(value, _)| value.is_finite())?,
    };
    Some(Reading::Number(Number {
        value,
        mark,
        percent: bare.is_some(),
    }))
}

fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 12] = [
        "", "-", "–", "na", "n/a", "<na>", "null", "none", "#n/a", "#div/0!", "#value!", "#num!",
    ];
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// What the only mark in a valid number shows.
fn lone_mark(text: &str, mark: char, style: Decimal) -> Mark {
    let Some((whole, fraction)) = text.trim_start_matches(['-', '+']).split_once(mark) else {
        return Mark::Silent;
    };
    if is_first_group(whole) && is_group(fraction) {
        Mark::Unsure(style)
    } else {
        Mark::Sure(style)
    }
}

fn is_first_group(digits: &str) -> bool {
    (1..=3).contains(&digits.len()) && !digits.starts_with('0')
}

fn is_group(digits: &str) -> bool {
    digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// A number with a decimal comma, marks between thousands, or a typographic minus.
fn with_marks(text: &str) -> Option<(f64, Mark)> {
    if let Some(rest) = text.strip_prefix(['−', '-']) {
        let (value, mark) = unsigned(rest).filter(|_| !rest.starts_with(['-', '+']))?;
        return Some((-value, mark));
    }
    unsigned(text)
}

fn unsigned(text: &str) -> Option<(f64, Mark)> {
    for (mark, style) in [('.', Decimal::Point), (',', Decimal::Comma)] {
        if let Ok(value) = text.replacen(mark, ".", 1).parse() {
            return Some((value, lone_mark(text, mark, style)));
        }
    }
    let grouping = text.chars().find(|c| !c.is_ascii_digit())?;
    let (decimal, implied) = match grouping {
        ',' => ('.', Mark::Sure(Decimal::Point)),
        '.' => (',', Mark::Sure(Decimal::Comma)),
        ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’' if text.contains(',') => {
            (',', Mark::Sure(Decimal::Comma))
        }
        ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’' => ('.', Mark::Silent),
        _ => return None,
    };
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, "0"));
    let mut groups = whole.split(grouping);
    if !groups.next().is_some_and(is_first_group) || !groups.all(is_group) {
        return None;
    }
    let plain = format!("{}.{fraction}", whole.replace(grouping, ""));
    Some((plain.parse().ok()?, implied))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Decimal::{Comma, Point};

    #[test]
    fn each_spelling_gives_its_value_and_what_it_proves() {
        for (text, value, mark) in [
            ("12", 12.0, Mark::Silent),
            ("1.5e3", 1500.0, Mark::Sure(Point)),
            ("0.125", 0.125, Mark::Sure(Point)),
            ("1.125", 1.125, Mark::Unsure(Point)),
            ("-12,5", -12.5, Mark::Sure(Comma)),
            ("−0.5", -0.5, Mark::Sure(Point)),
            ("1,234", 1.234, Mark::Unsure(Comma)),
            ("1234,567", 1234.567, Mark::Sure(Comma)),
            ("1,234.5", 1234.5, Mark::Sure(Point)),
            ("1,234,567", 1_234_567.0, Mark::Sure(Point)),
            ("1.234.567", 1_234_567.0, Mark::Sure(Comma)),
            ("1\u{a0}234,5", 1234.5, Mark::Sure(Comma)),
            ("1'234.5", 1234.5, Mark::Silent),
            ("2,5 %", 2.5, Mark::Sure(Comma)),
        ] {
            let percent = text.ends_with('%');
            let expected = Reading::Number(Number {
                value,
                mark,
                percent,
            });
            assert_eq!(read(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn gaps_are_missing_and_the_rest_is_no_number() {
        for text in ["", "NaN", "N/A", "#DIV/0!", "null"] {
            assert_eq!(read(text), Some(Reading::Missing), "{text}");
        }
        for text in [
            "inf",
            "1e999",
            "about 5",
            "1,2,3",
            "04.01.2016",
            "12 5",
            "--1",
            "%",
            "−inf",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
