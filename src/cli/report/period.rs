//! The flags that choose a report's period.

use std::ops::Range;
use std::time::Duration;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, ToSpan};

use crate::units::Timestamp;

#[derive(clap::Args)]
#[command(next_help_heading = "Period (widened to whole hours; by default the last 30 days)")]
pub struct Period {
    /// Its start, such as 2026-11-01 or 2026-11-01T00:00+01:00. Without an offset it is in UTC
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Timestamp>,
    /// Its end, which is not part of it
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Timestamp>,
    /// Its length, such as 24h or 7d
    #[arg(long, value_name = "DURATION", value_parser = length, conflicts_with = "from")]
    since: Option<Duration>,
    /// A calendar month in UTC, such as 2026-11
    #[arg(long, value_parser = month, conflicts_with_all = ["from", "to", "since"])]
    month: Option<Range<Timestamp>>,
}

impl Period {
    /// What is `None` is left to the server.
    pub fn bounds(&self, now: Timestamp) -> (Option<Timestamp>, Option<Timestamp>) {
        if let Some(month) = &self.month {
            return (Some(month.start), Some(month.end));
        }
        let since = self.since.map(|length| self.to.unwrap_or(now) - length);
        (self.from.or(since), self.to)
    }
}

fn in_utc(time: impl Into<DateTime>) -> Result<Timestamp, jiff::Error> {
    Ok(TimeZone::UTC.to_timestamp(time.into())?.into())
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let exact = text.parse::<jiff::Timestamp>().map(Timestamp::from);
    (exact.or_else(|_| in_utc(text.parse::<DateTime>()?)))
        .map_err(|_| "expected a date such as 2026-11-01, or a time such as 2026-11-01T08:00+01:00")
}

fn length(text: &str) -> Result<Duration, &'static str> {
    let in_days = |span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours());
    (text.parse().and_then(in_days).and_then(Duration::try_from))
        .map_err(|_| "expected hours, days or weeks, such as 24h, 7d or 2w")
}

fn month(text: &str) -> Result<Range<Timestamp>, &'static str> {
    let bounds = |first: Date| Ok(in_utc(first)?..in_utc(first.checked_add(1.month())?)?);
    (format!("{text}-01").parse().and_then(bounds)).map_err(|_| "expected a month such as 2026-11")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_utc_unless_they_say_otherwise() {
        let read = |text| time(text).unwrap().to_string();
        assert_eq!(read("2026-11-01"), "2026-11-01T00:00:00Z");
        assert_eq!(read("2026-11-01 08:00"), "2026-11-01T08:00:00Z");
        assert_eq!(read("2026-11-01T00:00+01:00"), "2026-10-31T23:00:00Z");
        assert!(time("2026-02-30").is_err());
    }

    #[test]
    fn a_month_ends_where_the_next_begins() {
        let bounds = time("2026-12-01").unwrap()..time("2027-01-01").unwrap();
        assert_eq!(month("2026-12"), Ok(bounds));
        assert!(month("2026-13").is_err() && month("9999-12").is_err());
    }

    #[test]
    fn a_length_is_positive_and_of_fixed_units() {
        assert_eq!(length("1w2d"), Ok(Duration::from_hours(9 * 24)));
        assert!(length("-1d").is_err() && length("1mo").is_err() && length("7").is_err());
    }
}
