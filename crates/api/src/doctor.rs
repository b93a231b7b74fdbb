//! What will lose messages.

use crate::object::ObjectName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DoctorFinding {
    /// The name of the check, such as `dead_letter_cycle`. `not_checked` says that something was passed over
    pub check: String,
    pub severity: FindingSeverity,
    pub source: ObjectName,
    pub problem: String,
    pub fix: String,
    /// Only when a definitions file was checked
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<String>,
}

impl DoctorFinding {
    pub const NOT_CHECKED: &str = "not_checked";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingSeverity {
    Error,
    Warning,
}

/// The findings in a definitions file. It has the shape of a last page, so that one script reads both.
#[derive(Serialize)]
pub struct FileDiagnosis {
    pub items: Vec<DoctorFinding>,
    /// Always `None`.
    pub next: Option<String>,
    /// A sentence for each thing in the file that was not checked.
    pub left_out: Vec<String>,
}
