//! Banners, tables and errors.

use super::erlang::{self, join};
use crate::remote::{Exit, Failure, Result};
use comfy_table::{ContentLineStyle, LineStyle, TableStyle};
use leveret_server::text::{harmless, harmless_json};
use serde_json::{Value as Json, json};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

const BOXES: TableStyle = TableStyle::new()
    .top_border(LineStyle::new('┌', '─', '┬', '┐'))
    .content_lines(ContentLineStyle::new('│', '│', '│'))
    .row_separator(LineStyle::new('├', '─', '┼', '┤'))
    .bottom_border(LineStyle::new('└', '─', '┴', '┘'));

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Leave out banners
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Leave out banners and table headers
    #[arg(short, long, global = true)]
    silent: bool,
    /// Leave out table headers
    #[arg(long, global = true, overrides_with = "table_headers")]
    no_table_headers: bool,
    #[arg(long, global = true, hide = true)]
    table_headers: bool,
    /// How to print a list
    #[arg(long, global = true, value_enum, default_value_t = Formatter::Table)]
    formatter: Formatter,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Formatter {
    Table,
    Json,
    Csv,
    PrettyTable,
}

#[derive(Clone, Copy)]
pub struct Column {
    pub name: &'static str,
    /// Where the API has it, with a dot between levels.
    pub field: &'static str,
    pub style: Style,
}

#[derive(Clone, Copy)]
pub enum Style {
    Plain,
    FieldTable,
    Settings,
    /// JSON inside a cell.
    Encoded,
    Derived(fn(&Json) -> Json),
}

impl Column {
    pub const fn new(name: &'static str) -> Self {
        Self { name, field: name, style: Style::Plain }
    }

    pub const fn from(self, field: &'static str) -> Self {
        Self { field, ..self }
    }

    pub const fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn find(self, row: &Json) -> &Json {
        self.field.split('.').fold(row, |json, key| &json[key])
    }

    fn json(self, row: &Json) -> Json {
        match (self.style, self.find(row)) {
            (Style::Derived(derive), value) => derive(value),
            (Style::FieldTable, table) => erlang::typed_table(table),
            (_, Json::Null) => "".into(),
            (Style::Encoded, value) => value.to_string().into(),
            (Style::Plain | Style::Settings, value) => value.clone(),
        }
    }

    fn text(self, row: &Json) -> String {
        match self.style {
            Style::FieldTable => erlang::term(self.find(row)),
            Style::Settings => erlang::settings(self.find(row)),
            Style::Encoded => harmless_json(self.find(row)),
            _ => erlang::cell(&self.json(row)),
        }
    }
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.formatter == Formatter::Json
    }

    pub fn without_headers(self) -> Self {
        Self { no_table_headers: true, ..self }
    }

    pub fn boxed(self) -> Self {
        Self { formatter: Formatter::PrettyTable, ..self }
    }

    pub fn banner(&self, line: impl AsRef<str>) -> Result {
        let is_for_programs = matches!(self.formatter, Formatter::Json | Formatter::Csv);
        if self.quiet || self.silent || is_for_programs { Ok(()) } else { self.text(line) }
    }

    /// A line that is printed however quiet the options are.
    pub fn text(&self, line: impl AsRef<str>) -> Result {
        Ok(writeln!(io::stdout(), "{}", harmless(line.as_ref()))?)
    }

    pub fn json(&self, value: &Json) -> Result {
        Ok(writeln!(io::stdout(), "{}", harmless_json(value))?)
    }

    pub fn table(&self, columns: &[Column], rows: &[Json]) -> Result {
        let mut out = BufWriter::new(io::stdout().lock());
        let has_header = !(self.silent || self.no_table_headers || rows.is_empty());
        let header = has_header.then(|| columns.iter().map(|column| column.name.to_owned()).collect::<Vec<_>>());
        let mut lines =
            header.into_iter().chain(rows.iter().map(|row| columns.iter().map(|column| column.text(row)).collect()));
        match self.formatter {
            Formatter::Table => lines.try_for_each(|cells| writeln!(out, "{}", cells.join("\t")))?,
            Formatter::Csv => lines.try_for_each(|cells| writeln!(out, "{}", join(cells.iter().map(csv_cell), ",")))?,
            Formatter::PrettyTable if rows.is_empty() => {}
            Formatter::PrettyTable => {
                let mut table = comfy_table::Table::new();
                table.load_style(BOXES).add_rows(lines);
                writeln!(out, "{table}")?;
            }
            Formatter::Json => {
                writeln!(out, "[")?;
                for (index, row) in rows.iter().enumerate() {
                    let pairs = columns.iter().map(|it| format!("\"{}\":{}", it.name, harmless_json(&it.json(row))));
                    writeln!(out, "{}{{{}}}", if index == 0 { "" } else { "," }, join(pairs, ","))?;
                }
                writeln!(out, "]")?;
            }
        }
        Ok(out.flush()?)
    }

    pub fn warn(&self, line: &str) {
        let _ = writeln!(io::stderr(), "Warning: {}", harmless(line));
    }

    pub fn report(&self, failure: &Failure) -> ExitCode {
        let lines = join(failure.message.trim_end().lines().map(|line| harmless(line).into()), "\n");
        let _ = match failure.exit {
            Exit::OutputClosed => Ok(()),
            _ if self.is_json() => {
                writeln!(io::stderr(), "{}", harmless_json(&json!({"result": "error", "message": failure.message})))
            }
            _ => writeln!(io::stderr(), "Error:\n{lines}"),
        };
        ExitCode::from(failure.exit as u8)
    }
}

/// A spreadsheet would run a name such as `=A1` as a formula.
fn csv_cell(text: impl AsRef<str>) -> String {
    let text = text.as_ref();
    let is_formula = text.starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}
