//! One event is one line, whatever its message holds.

use crate::text::harmless;
use std::fmt::{self, Write};
use tracing::field::Field;
use tracing::{Event, Level};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};

const MESSAGE_BYTES_MAX: usize = 4096;

pub struct Line {
    time: String,
    pub level: Level,
    pub module: &'static str,
    message: String,
}

impl Line {
    pub fn new(level: Level, module: &'static str, mut message: String) -> Self {
        if let Some(end) = (MESSAGE_BYTES_MAX..message.len()).find(|&end| message.is_char_boundary(end)) {
            message = format!("{}…", &message[..end]);
        }
        let mut time = String::new();
        SystemTime.format_time(&mut Writer::new(&mut time)).expect("a String takes every write");
        Self { time, level, module, message }
    }

    pub fn of(event: &Event) -> Self {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        Self::new(*event.metadata().level(), event.metadata().target(), message)
    }

    pub fn text(&self) -> String {
        format!("{} [{}] {}\n", self.time, self.level_name(), harmless(&self.message))
    }

    /// The line as JSON, with the field names of RabbitMQ's log.
    pub fn json(&self) -> String {
        let Self { time, module, message, .. } = self;
        let (level, message) = (self.level_name(), serde_json::Value::from(message.as_str()));
        format!("{{\"time\":\"{time}\",\"level\":\"{level}\",\"msg\":{message},\"domain\":\"{module}\"}}\n")
    }

    fn level_name(&self) -> &'static str {
        match self.level {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_forge_a_line_or_drive_a_terminal() {
        let message = "订单\n[error] \x1b[2J\u{202e}\"";
        let line = Line::new(Level::WARN, "here", message.into());
        assert!(line.text().ends_with("Z [warning] 订单\\n[error] \\u{1b}[2J\\u{202e}\"\n"), "{}", line.text());
        let json: serde_json::Value = serde_json::from_str(&line.json()).unwrap();
        assert_eq!((json["msg"].as_str(), line.json().lines().count()), (Some(message), 1));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(Line::new(Level::INFO, "here", "单".repeat(5000)).message, "单".repeat(1366) + "…");
    }
}
