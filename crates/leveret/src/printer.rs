//! All that the commands print passes through here, so that no payload or name can drive the terminal.

use crate::failure::{CommandFailure, ExitKind, Result};
use comfy_table::{ContentLineStyle, LineStyle, Table, TableStyle, presets};
use leveret_server::text::{harmless, harmless_json};
use serde::Serialize;
use serde_json::{Value as Json, json};
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

const BOXES: TableStyle = TableStyle::new()
    .top_border(LineStyle::new('┌', '─', '┬', '┐'))
    .content_lines(ContentLineStyle::new('│', '│', '│'))
    .row_separator(LineStyle::new('├', '─', '┼', '┤'))
    .bottom_border(LineStyle::new('└', '─', '┴', '┘'));

#[derive(Clone, Copy)]
pub struct Printer {
    pub dialect: Dialect,
    pub format: OutputFormat,
    pub has_banners: bool,
    pub has_table_headers: bool,
}

/// Whose wording warnings and errors have.
#[derive(Clone, Copy)]
pub enum Dialect {
    Leveret,
    Rabbitmqctl,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OutputFormat {
    /// Tables have their columns lined up with spaces.
    Aligned,
    Tabs,
    Boxes,
    Csv,
    Json,
}

/// A column of a table whose rows are of type `R`.
pub trait Column<R> {
    fn heading(&self) -> &str;

    fn text(&self, row: &R) -> String;

    /// The cell in [`OutputFormat::Json`].
    fn json(&self, row: &R) -> Json {
        self.text(row).into()
    }
}

/// The simplest column: a heading, and the text for a row.
pub struct TextColumn<R>(pub &'static str, pub fn(&R) -> String);

impl<R> Column<R> for TextColumn<R> {
    fn heading(&self) -> &str {
        self.0
    }

    fn text(&self, row: &R) -> String {
        self.1(row)
    }
}

impl Printer {
    /// The printer of every command but `ctl`.
    pub fn leveret(is_json: bool) -> Self {
        let format = if is_json { OutputFormat::Json } else { OutputFormat::Aligned };
        Self { dialect: Dialect::Leveret, format, has_banners: !is_json, has_table_headers: true }
    }

    pub fn is_json(&self) -> bool {
        self.format == OutputFormat::Json
    }

    /// Prints a line however quiet the options are.
    pub fn line(&self, line: impl AsRef<str>) -> Result {
        Ok(writeln!(io::stdout(), "{}", harmless(line.as_ref()))?)
    }

    pub fn lines(&self, lines: &[String]) -> Result {
        lines.iter().try_for_each(|line| self.line(line))
    }

    /// Prints a line that only says what is going on, unless a program reads the output.
    pub fn banner(&self, line: impl AsRef<str>) -> Result {
        if self.has_banners { self.line(line) } else { Ok(()) }
    }

    pub fn json(&self, value: &impl Serialize) -> Result {
        self.line(harmless_json(&json!(value)))
    }

    pub fn table<R>(&self, columns: &[impl Column<R>], rows: &[R]) -> Result {
        if self.is_json() {
            let pair =
                |row, column: &dyn Column<R>| format!("\"{}\":{}", column.heading(), harmless_json(&column.json(row)));
            return print_json_rows(
                &mut rows.iter().map(|row| columns.iter().map(|column| pair(row, column)).collect()),
            );
        }
        let has_header = self.has_table_headers && !rows.is_empty();
        let header = has_header.then(|| columns.iter().map(|column| column.heading().into()).collect());
        let cells = rows.iter().map(|row| columns.iter().map(|column| harmless(&column.text(row)).into()).collect());
        self.print_cells(&mut header.into_iter().chain(cells))
    }

    fn print_cells(&self, lines: &mut dyn Iterator<Item = Vec<String>>) -> Result {
        let (mut out, mut table) = (BufWriter::new(io::stdout().lock()), Table::new());
        for cells in lines {
            match self.format {
                OutputFormat::Tabs => writeln!(out, "{}", cells.join("\t"))?,
                OutputFormat::Csv => {
                    writeln!(out, "{}", Vec::from_iter(cells.iter().map(|it| csv_cell(it))).join(","))?
                }
                _ => _ = table.add_row(cells),
            }
        }
        match self.format {
            _ if table.is_empty() => {}
            OutputFormat::Boxes => writeln!(out, "{}", table.load_style(BOXES))?,
            _ => {
                table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
                writeln!(out, "{}", table.load_style(presets::NOTHING).trim_fmt())?;
            }
        }
        Ok(out.flush()?)
    }

    pub fn warn(&self, line: &str) {
        let prefix = match self.dialect {
            Dialect::Leveret => "leveret",
            Dialect::Rabbitmqctl => "Warning",
        };
        let _ = writeln!(io::stderr(), "{prefix}: {}", harmless(line));
    }

    /// Ends a command: prints why it failed, if it did, and yields its exit status.
    pub fn conclude(&self, outcome: Result<ExitCode>) -> ExitCode {
        outcome.unwrap_or_else(|CommandFailure { exit, message, .. }| {
            let text = match self.dialect {
                _ if exit == ExitKind::OutputClosed => return exit.into(),
                _ if self.is_json() => harmless_json(&json!({"result": "error", "message": message})),
                Dialect::Leveret => format!("leveret: {}", harmless(message.trim_end())),
                Dialect::Rabbitmqctl => {
                    format!("Error:\n{}", Vec::from_iter(message.trim_end().lines().map(harmless)).join("\n"))
                }
            };
            let _ = writeln!(io::stderr(), "{text}");
            exit.into()
        })
    }
}

/// Prints an array as `rabbitmqctl` does, with one object on each line. Each row has its `"key":value` pairs.
fn print_json_rows(rows: &mut dyn Iterator<Item = Vec<String>>) -> Result {
    let mut out = BufWriter::new(io::stdout().lock());
    writeln!(out, "[")?;
    for (index, pairs) in rows.enumerate() {
        writeln!(out, "{}{{{}}}", if index == 0 { "" } else { "," }, pairs.join(","))?;
    }
    writeln!(out, "]")?;
    Ok(out.flush()?)
}

/// A spreadsheet would run a name such as `=A1` as a formula.
fn csv_cell(text: &str) -> String {
    let is_formula = text.starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

/// As in `1 message` and `2 messages`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Nothing for `None`.
pub fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
