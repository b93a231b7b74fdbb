//! The columns of `rabbitmqctl`'s lists. The user chooses them, so a row is the API's JSON as it came.

use super::command::ColumnChoice;
use super::erlang::{self, join};
use crate::failure::{ExitKind, Result};
use crate::printer::Column;
use leveret_server::text::harmless_json;
use serde_json::Value as Json;

#[derive(Clone, Copy)]
pub struct FieldColumn {
    pub name: &'static str,
    /// The field of the API's reply, with a dot between levels.
    pub field: &'static str,
    pub style: CellStyle,
}

#[derive(Clone, Copy)]
pub enum CellStyle {
    Plain,
    /// An AMQP field table, as an Erlang term.
    FieldTable,
    /// What a policy sets, as an Erlang term.
    Settings,
    /// JSON inside a cell.
    Encoded,
    /// Computed from the field.
    Derived(fn(&Json) -> Json),
}

impl FieldColumn {
    pub const fn new(name: &'static str) -> Self {
        Self { name, field: name, style: CellStyle::Plain }
    }

    pub const fn from(self, field: &'static str) -> Self {
        Self { field, ..self }
    }

    pub const fn styled(self, style: CellStyle) -> Self {
        Self { style, ..self }
    }

    fn find(self, row: &Json) -> &Json {
        self.field.split('.').fold(row, |json, key| &json[key])
    }
}

impl Column<Json> for FieldColumn {
    fn heading(&self) -> &str {
        self.name
    }

    fn json(&self, row: &Json) -> Json {
        match (self.style, self.find(row)) {
            (CellStyle::Derived(derive), value) => derive(value),
            (CellStyle::FieldTable, table) => erlang::typed_table(table),
            (_, Json::Null) => "".into(),
            (CellStyle::Encoded, value) => value.to_string().into(),
            (CellStyle::Plain | CellStyle::Settings, value) => value.clone(),
        }
    }

    fn text(&self, row: &Json) -> String {
        match self.style {
            CellStyle::FieldTable => erlang::term(self.find(row)),
            CellStyle::Settings => erlang::settings(self.find(row)),
            CellStyle::Encoded => harmless_json(self.find(row)),
            _ => erlang::cell(&self.json(row)),
        }
    }
}

/// The columns that one list offers. Names have spaces between them.
pub struct ColumnSet {
    /// The columns that are fields of the API under the same name.
    pub plain: &'static str,
    pub others: &'static [FieldColumn],
    /// What is shown if the user chooses nothing.
    pub default: &'static str,
}

impl ColumnSet {
    pub fn choose(&self, ColumnChoice { columns }: &ColumnChoice) -> Result<Vec<FieldColumn>> {
        let Self { plain, others, default } = *self;
        let all: Vec<_> = plain.split(' ').map(FieldColumn::new).chain(others.iter().copied()).collect();
        let asked: Vec<_> = columns.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
        let (mut chosen, mut unknown) = (Vec::<FieldColumn>::new(), Vec::new());
        for name in if asked.is_empty() { default.split(' ').collect() } else { asked } {
            match all.iter().find(|column| column.name == name) {
                Some(_) if chosen.iter().any(|column| column.name == name) => {}
                Some(&column) => chosen.push(column),
                None => unknown.push(name),
            }
        }
        if !unknown.is_empty() {
            let (unknown, all) = (unknown.join(", "), join(all.iter().map(|column| column.name.into()), ", "));
            return Err(ExitKind::Usage.because(format!("Info key(s) {unknown} are not supported. There are: {all}")));
        }
        Ok(chosen)
    }
}
