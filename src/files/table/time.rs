//! Times as people write them: epoch numbers in any unit, and dates in any common order.
//! A date without an offset is in UTC, wherever the program runs.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;

use super::number::{self, Reading};
use super::{DateOrder, Fault, Options, TimeUnit, quoted};
use crate::units::Timestamp;

const DAY_MILLIS: f64 = 86_400_000.0;
/// 1970-01-01 as a spreadsheet counts days.
const SPREADSHEET_EPOCH: f64 = 25_569.0;

/// A column of times, kept open until the whole file has shown their unit and date order.
#[derive(Default)]
pub struct Times {
    /// Numbers as written, or dates in milliseconds read day first; NaN where missing.
    values: Vec<f64>,
    /// The rows that read otherwise month first, and how.
    month_first: Vec<(usize, f64)>,
    are_numbers: Option<bool>,
    /// The first line and text that fits only this order, and the first that fits both.
    only_day_first: Option<(u64, String)>,
    only_month_first: Option<(u64, String)>,
    either: Option<(u64, String)>,
}

impl Times {
    pub fn push(&mut self, cell: &str, line: u64, options: &Options) -> Result<(), &'static str> {
        self.values.push(f64::NAN);
        let row = self.values.len() - 1;
        let (value, is_number) = match number::read(cell) {
            Some(Reading::Missing) => return Ok(()),
            Some(Reading::Number(number)) => (number.value, true),
            None => (
                self.date(cell, line, options).ok_or("is not a time")?,
                false,
            ),
        };
        if *self.are_numbers.get_or_insert(is_number) != is_number {
            self.month_first.pop_if(|(at, _)| *at == row);
            return Err("is not written like the times above it");
        }
        self.values[row] = value;
        Ok(())
    }

    fn date(&mut self, cell: &str, line: u64, options: &Options) -> Option<f64> {
        let parts = Parts::of(cell)?;
        if let Some(order) = options.date_order {
            return parts.millis(order);
        }
        let order = parts.usual_order();
        let readings = [DateOrder::DayFirst, DateOrder::MonthFirst];
        let [day, month] = readings.map(|fallback| parts.millis(order.unwrap_or(fallback)));
        let witness = match (day, month) {
            (Some(day), Some(month)) if day.total_cmp(&month).is_eq() => return Some(day),
            (Some(_), Some(month)) => {
                self.month_first.push((self.values.len() - 1, month));
                &mut self.either
            }
            (Some(_), None) => &mut self.only_day_first,
            (None, Some(_)) => &mut self.only_month_first,
            (None, None) => return None,
        };
        witness.get_or_insert_with(|| (line, quoted(cell)));
        day.or(month)
    }

    /// Takes the same cells as read once the file's decimal mark is known.
    pub fn correct(&mut self, numbers: Vec<f64>) {
        if self.are_numbers == Some(true) {
            self.values = numbers;
        }
    }

    pub fn finish(
        mut self,
        options: &Options,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Option<Timestamp>>, Fault> {
        match (self.only_day_first, self.only_month_first, self.either) {
            (Some((line, day)), Some((other, month)), _) => {
                let cause =
                    format!("{day} has the day first, but {month} on line {other} the month");
                return Err(Fault::at(line, cause));
            }
            (None, None, Some((line, text))) => {
                let advice = "pass --date-order day-first or --date-order month-first";
                let cause = format!("{text} could have the day or the month first; {advice}");
                return Err(Fault::at(line, cause));
            }
            (None, Some(_), _) => {
                for (row, millis) in self.month_first {
                    self.values[row] = millis;
                }
            }
            _ => {}
        }
        let unit = match (self.are_numbers, options.time_unit) {
            (Some(true), Some(given)) => given,
            (Some(true), None) => infer_unit(&self.values, notes),
            _ => TimeUnit::Milliseconds,
        };
        let time = |value: f64| Timestamp::from_millis(to_millis(value, unit).round() as i64);
        let times = self.values.into_iter();
        Ok(times
            .map(|value| value.is_finite().then(|| time(value)))
            .collect())
    }
}

/// The unit that puts the numbers between 1973 and 5138. Smaller ones are seconds from any start.
/// A header's word for it is not asked: exports are known to get that wrong.
fn infer_unit(values: &[f64], notes: &mut Vec<String>) -> TimeUnit {
    let mut known: Vec<f64> = values.iter().copied().filter(|v| v.is_finite()).collect();
    known.sort_unstable_by(f64::total_cmp);
    known.dedup();
    let (Some(&first), Some(&last)) = (known.first(), known.last()) else {
        return TimeUnit::Seconds;
    };
    // As seconds, these would be over twenty samples a second, all in the second half of day one.
    let is_dense = last - first < 0.05 * (known.len() - 1) as f64;
    match known[known.len() / 2] {
        1e17.. => TimeUnit::Nanoseconds,
        1e14.. => TimeUnit::Microseconds,
        1e11.. => TimeUnit::Milliseconds,
        36_000.0..73_000.0 if is_dense => {
            notes.push("took the times for spreadsheet days; --time-unit says otherwise".into());
            TimeUnit::Spreadsheet
        }
        _ => TimeUnit::Seconds,
    }
}

fn to_millis(value: f64, unit: TimeUnit) -> f64 {
    match unit {
        TimeUnit::Nanoseconds => value / 1e6,
        TimeUnit::Microseconds => value / 1e3,
        TimeUnit::Milliseconds => value,
        TimeUnit::Seconds => value * 1e3,
        TimeUnit::Minutes => value * 60e3,
        TimeUnit::Steps => value * 300e3,
        // Saved with few decimals, so only whole seconds mean anything.
        TimeUnit::Spreadsheet => ((value - SPREADSHEET_EPOCH) * DAY_MILLIS / 1e3).round() * 1e3,
    }
}

pub fn is_date(cell: &str) -> bool {
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
    Parts::of(cell).is_some_and(|parts| orders.iter().any(|&order| parts.millis(order).is_some()))
}

/// A date cut into its three fields, and the rest of the cell read.
struct Parts<'a> {
    fields: [&'a str; 3],
    dotted: bool,
    time: Time,
    offset: Offset,
}

impl<'a> Parts<'a> {
    fn of(cell: &'a str) -> Option<Self> {
        let clock_start = cell.find(':').map_or(cell.len(), |colon| {
            cell[..colon]
                .trim_end_matches(|c: char| c.is_ascii_digit())
                .len()
        });
        let (date, clock) = cell.split_at(clock_start);
        let date = date
            .strip_suffix(['T', 't', '_'])
            .filter(|_| !clock.is_empty())
            .unwrap_or(date);
        let mut fields = date
            .split(['-', '/', '.', ' ', ','])
            .filter(|field| !field.is_empty() && name_index(field, &WEEKDAYS).is_none());
        let three = [fields.next()?, fields.next()?, fields.next()?];
        let (time, offset) = if clock.is_empty() {
            (Time::midnight(), Offset::UTC)
        } else {
            read_clock(clock)?
        };
        fields.next().is_none().then_some(Self {
            fields: three,
            dotted: date.contains('.'),
            time,
            offset,
        })
    }

    /// Those who write dates with dots put the day first.
    fn usual_order(&self) -> Option<DateOrder> {
        self.dotted.then_some(DateOrder::DayFirst)
    }

    /// `order` matters only if neither a leading year nor a month's name settles it.
    fn millis(&self, order: DateOrder) -> Option<f64> {
        let [a, b, c] = self.fields;
        let (year, month, day) = match order {
            _ if a.len() == 4 && a.parse::<i16>().is_ok() => (a, b, c),
            _ if name_index(a, &MONTHS).is_some() => (c, a, b),
            _ if name_index(b, &MONTHS).is_some() => (c, b, a),
            DateOrder::DayFirst => (c, b, a),
            DateOrder::MonthFirst => (c, a, b),
        };
        let year = match (year.len(), year.parse::<i16>().ok()?) {
            (4, year) => year,
            (2, year @ ..70) => 2000 + year,
            (2, year) => 1900 + year,
            _ => return None,
        };
        let month = month.parse().ok().or_else(|| name_index(month, &MONTHS))?;
        let date = Date::new(year, month, day.parse().ok()?).ok()?;
        let moment = self.offset.to_timestamp(date.to_datetime(self.time)).ok()?;
        Some(moment.as_millisecond() as f64)
    }
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// The place, from 1, of the name that starts with `word`.
fn name_index(word: &str, names: &[&str]) -> Option<i8> {
    let starts = |name: &&str| {
        name.get(..word.len())
            .is_some_and(|s| s.eq_ignore_ascii_case(word))
    };
    let position = names.iter().position(starts).filter(|_| word.len() >= 3)?;
    Some(position as i8 + 1)
}

/// `9:05`, `09:05:30.25`, `9:05 PM`, each with `Z`, `UTC` or an offset after it or not.
fn read_clock(text: &str) -> Option<(Time, Offset)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !matches!(c, ':' | '.' | ','));
    let (digits, rest) = text.split_at(end.unwrap_or(text.len()));
    let mut fields = digits.splitn(3, ':');
    let mut hour: i8 = fields.next()?.parse().ok()?;
    let minute = fields.next()?.parse().ok()?;
    let seconds: f64 = fields
        .next()
        .unwrap_or("0")
        .replace(',', ".")
        .parse()
        .ok()?;

    let rest = rest.trim().to_ascii_uppercase();
    let mut zone = rest.as_str();
    for (half, from) in [("AM", 0), ("PM", 12)] {
        if let Some(after) = zone.strip_prefix(half) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + from)?;
            zone = after.trim_start();
        }
    }
    let nanos = ((seconds.fract() * 1e9).round() as i32).min(999_999_999);
    let time = Time::new(hour, minute, seconds as i8, nanos).ok()?;
    Some((time, read_offset(zone)?))
}

fn read_offset(zone: &str) -> Option<Offset> {
    let zone = zone.trim_start_matches("UTC").trim_start_matches("GMT");
    if matches!(zone, "" | "Z") {
        return Some(Offset::UTC);
    }
    // Go prints the zone's name after the offset.
    let offset = zone.split(' ').next()?;
    let digits = offset.strip_prefix(['+', '-'])?.replace(':', "");
    let number = i32::from(digits.parse::<u16>().ok()?);
    let minutes = if digits.len() <= 2 {
        number * 60
    } else {
        number / 100 * 60 + number % 100
    };
    Offset::from_seconds(if offset.starts_with('-') { -60 } else { 60 } * minutes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(cells: &[&str]) -> Result<Vec<String>, Fault> {
        let (mut times, options) = (Times::default(), Options::default());
        for (line, cell) in (2..).zip(cells) {
            times.push(cell, line, &options).map_err(Fault::new)?;
        }
        let read = times.finish(&options, &mut Vec::new())?;
        Ok(read.iter().flatten().map(ToString::to_string).collect())
    }

    #[test]
    fn every_spelling_of_one_moment_agrees() {
        for cell in [
            "2024-01-31T14:05:00Z",
            "2024-01-31 14:05",
            "2024-01-31T15:05:00.000+01:00",
            "2024-01-31 08:35:00 -0530 XST",
            "2024/01/31 14:05:00 UTC",
            "31/01/2024 14:05:00",
            "1/31/24 2:05 PM",
            "31.01.2024, 14:05",
            "31-Jan-2024 14:05",
            "January 31, 2024 2:05:00 pm",
            "Wed, 31 Jan 2024 14:05:00 GMT",
            "1706709900",
            "1706709900000",
            "1706709900000000000",
        ] {
            assert_eq!(column(&[cell]).unwrap(), ["2024-01-31T14:05:00Z"], "{cell}");
        }
        let days = column(&["45322.586806", "45322.590278"]).unwrap();
        assert_eq!(days, ["2024-01-31T14:05:00Z", "2024-01-31T14:10:00Z"]);
    }

    #[test]
    fn a_later_row_settles_the_order_of_day_and_month() {
        assert_eq!(
            column(&["01/02/2024", "01/13/2024"]).unwrap()[0],
            "2024-01-02T00:00:00Z"
        );
        assert_eq!(
            column(&["01/02/2024", "13/02/2024"]).unwrap()[0],
            "2024-02-01T00:00:00Z"
        );
        assert!(
            column(&["01/02/2024"])
                .unwrap_err()
                .cause
                .contains("--date-order")
        );
        assert!(column(&["13/02/2024", "02/14/2024"]).is_err());
    }

    #[test]
    fn impossible_times_are_refused() {
        for cell in [
            "2024-02-30",
            "2024-01-31 25:00",
            "2024-01-31 13:00 PM",
            "2024-01-31 1:00 CET",
        ] {
            assert!(column(&[cell]).is_err(), "{cell}");
        }
        assert!(column(&["2024-01-31", "1706709900"]).is_err());
    }
}
