//! Prometheus's text format. The client libraries want every series in memory, with labels of its own. This shares
//! an object's labels among its series, and hands the text on in pieces.

use std::fmt::{Display, Write};
use std::mem;

const PIECE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct MetricsText(String);

impl MetricsText {
    /// As in RabbitMQ's plugin, a name that ends in `_total` is a counter's.
    pub fn head(&mut self, name: &str, help: &str) {
        self.head_of(if name.ends_with("_total") { "counter" } else { "gauge" }, name, help);
    }

    fn head_of(&mut self, kind: &str, name: &str, help: &str) {
        self.0.extend(["# TYPE ", name, " ", kind, "\n# HELP ", name, " ", help, "\n"]);
    }

    /// `labels` come from [`labels`].
    pub fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        self.0.push_str(name);
        if !labels.is_empty() {
            self.0.extend(["{", labels, "}"]);
        }
        writeln!(self.0, " {value}").expect("a String takes every write");
    }

    /// A family with one series.
    pub fn single(&mut self, name: &str, help: &str, labels: &str, value: impl Display) {
        self.head(name, help);
        self.sample(name, labels, value);
    }

    pub fn histogram_head(&mut self, name: &str, help: &str) {
        self.head_of("histogram", name, help);
    }

    /// `counts` has one count for each bound, not summed up, and a last one for the values above every bound.
    pub fn histogram(&mut self, name: &str, labels: &str, bounds: &[f64], counts: &[u64], sum: f64) {
        let (comma, mut count) = (if labels.is_empty() { "" } else { "," }, 0);
        for (bound, part) in bounds.iter().map(f64::to_string).chain(["+Inf".into()]).zip(counts) {
            count += part;
            self.sample(&format!("{name}_bucket"), &format!("{labels}{comma}le=\"{bound}\""), count);
        }
        self.sample(&format!("{name}_count"), labels, count);
        self.sample(&format!("{name}_sum"), labels, sum);
    }

    pub fn take_if_long(&mut self) -> Option<String> {
        (self.0.len() >= PIECE_BYTES).then(|| self.take())
    }

    pub fn take(&mut self) -> String {
        mem::take(&mut self.0)
    }
}

pub fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect::<Vec<_>>().join(",")
}
