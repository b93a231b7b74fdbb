//! RabbitMQ takes any number as a policy's priority, and Leveret keeps an integer.

use super::file::{Parameter, Policy};
use super::reader::{DefinitionsReader, quoted};
use leveret_api::lenient::whole_number;
use serde_json::Value as Json;
use std::collections::BTreeMap;

/// A policy whose priority is to be made an integer.
struct Ranked<'a> {
    vhost: &'a Option<String>,
    name: &'a str,
    priority: &'a mut Json,
}

/// Gives `policies` integer priorities, and the operator policies among `parameters` too.
pub fn with_whole_priorities(
    reader: &mut DefinitionsReader,
    mut policies: Vec<Policy<Json>>,
    parameters: &mut [Parameter],
) -> Result<Vec<Policy>, String> {
    let of_users = policies.iter_mut().map(|it| Ranked {
        vhost: &it.vhost,
        name: &it.name,
        priority: it.priority.get_or_insert(0.into()),
    });
    renumber(reader, "Policy", of_users)?;
    let of_operators = parameters.iter_mut().filter(|it| it.component == "operator_policy").filter_map(|it| {
        let priority = it.value.as_object_mut()?.entry("priority").or_insert(0.into());
        Some(Ranked { vhost: &it.vhost, name: &it.name, priority })
    });
    renumber(reader, "Operator policy", of_operators.filter(|it| !it.priority.is_null()))?;
    let whole = |Policy::<Json> { vhost, name, pattern, apply_to, priority, definition }| Policy {
        vhost,
        name,
        pattern,
        apply_to,
        priority: priority.and_then(|it| it.as_i64()),
        definition,
    };
    Ok(policies.into_iter().map(whole).collect())
}

/// Rounds each priority up, and then raises it as far as it takes to outrank the same policies as before.
fn renumber<'a>(
    reader: &mut DefinitionsReader,
    title: &str,
    policies: impl Iterator<Item = Ranked<'a>>,
) -> Result<(), String> {
    let mut by_vhost = BTreeMap::<_, Vec<_>>::new();
    for Ranked { vhost, name, priority } in policies {
        let entry = format!("{title} {}", quoted(name));
        let given = priority.as_f64().ok_or_else(|| format!("{entry}: the priority {priority} is not a number."))?;
        let rounded = whole_number(priority).unwrap_or(given.ceil() as i64);
        by_vhost.entry(reader.target.clone().or(vhost.clone())).or_default().push(((rounded, given), entry, priority));
    }
    for mut policies in by_vhost.into_values() {
        policies.sort_by(|(a, ..), (b, ..)| a.partial_cmp(b).expect("JSON has no NaN"));
        let mut below: Option<((i64, f64), i64)> = None;
        for (rank @ (rounded, _), entry, priority) in policies {
            let whole = below.map_or(rounded, |(its_rank, its_whole)| {
                rounded.max(its_whole.saturating_add(i64::from(its_rank < rank)))
            });
            if whole_number(priority) != Some(whole) {
                reader.note(format!(
                    "{entry} has the priority {whole} in place of {priority}: priorities are integers here. \
                     The file's policies keep their order."
                ));
            }
            (*priority, below) = (whole.into(), Some((rank, whole)));
        }
    }
    Ok(())
}
