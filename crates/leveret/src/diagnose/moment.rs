//! Times as people type them.

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, Zoned};

const FORMS: &str = "give a local time (14:00, or 2026-01-31 14:00), a span back from now (30m, 2h, 1d) or a time with \
                     its offset (2026-01-31T14:00:00+08:00)";

pub fn parse(text: &str) -> Result<Timestamp, String> {
    parse_at(text.trim(), &Zoned::now())
}

fn parse_at(text: &str, now: &Zoned) -> Result<Timestamp, String> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    // 14:00:30 would be read as a span too.
    if let Some(span) = text.parse::<Span>().ok().filter(|_| !text.contains(':')) {
        return now.checked_sub(span.abs()).map(|time| time.timestamp()).map_err(|_| "that is too long ago".into());
    }
    // A bare 30 would be read as an hour, and 9:30 not at all.
    let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.into() };
    let today = padded.parse::<Time>().ok().filter(|_| text.contains(':')).map(|time| now.date().to_datetime(time));
    let local = text.parse::<DateTime>().ok().or(today).ok_or(FORMS)?;
    let ambiguous = |_| format!("the clocks were changed at about {local}, so give its offset too");
    now.time_zone().to_ambiguous_timestamp(local).unambiguous().map_err(ambiguous)
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::tz::TimeZone;

    fn parsed(text: &str, zone: &str) -> Result<String, String> {
        let now = "2026-10-25T12:00:00Z".parse::<Timestamp>().unwrap().to_zoned(TimeZone::posix(zone).unwrap());
        parse_at(text, &now).map(|time| time.to_string())
    }

    #[test]
    fn clock_times_are_local_and_spans_count_back() {
        for (text, utc) in [
            ("14:00", "2026-10-25T06:00:00Z"),
            ("9:30:15", "2026-10-25T01:30:15Z"),
            ("2026-10-01 14:00", "2026-10-01T06:00:00Z"),
            ("2026-10-01", "2026-09-30T16:00:00Z"),
            ("2026-10-01T14:00:00Z", "2026-10-01T14:00:00Z"),
            ("30m", "2026-10-25T11:30:00Z"),
            ("1d 2h", "2026-10-24T10:00:00Z"),
        ] {
            assert_eq!(parsed(text, "CST-8").as_deref(), Ok(utc), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in ["20", "1400", "", "25:00", "soon"] {
            assert_eq!(parsed(text, "CST-8"), Err(FORMS.into()), "{text}");
        }
        assert!(parsed("02:30", "CET-1CEST,M3.5.0,M10.5.0/3").unwrap_err().contains("give its offset"));
    }
}
