//! RabbitMQ takes any number as a policy's priority, and Leveret keeps an integer.

use super::file::{Parameter, Policy};
use super::{Reader, quoted};
use crate::json::whole_number;
use serde_json::Value as Json;
use std::collections::BTreeMap;

/// A policy's virtual host, its name and its priority.
type Ranked<'a> = (&'a Option<String>, &'a str, &'a mut Json);

impl Reader {
    /// Also makes whole the priorities of the operator policies among `parameters`.
    pub(super) fn with_whole_priorities(
        &mut self,
        mut policies: Vec<Policy<Json>>,
        parameters: &mut [Parameter],
    ) -> Result<Vec<Policy>, String> {
        let of_users = policies.iter_mut().map(|it| (&it.vhost, it.name.as_str(), it.priority.get_or_insert(0.into())));
        self.renumber("Policy", of_users)?;
        let of_operators = parameters.iter_mut().filter(|it| it.component == "operator_policy").filter_map(|it| {
            Some((&it.vhost, it.name.as_str(), it.value.as_object_mut()?.entry("priority").or_insert(0.into())))
        });
        self.renumber("Operator policy", of_operators.filter(|(.., priority)| !priority.is_null()))?;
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

    /// Rounds up, and raises those above as far as it takes for each policy to outrank the same others as before.
    fn renumber<'a>(&mut self, title: &str, policies: impl Iterator<Item = Ranked<'a>>) -> Result<(), String> {
        let mut by_vhost = BTreeMap::<_, Vec<_>>::new();
        for (vhost, name, priority) in policies {
            let entry = format!("{title} {}", quoted(name));
            let given =
                priority.as_f64().ok_or_else(|| format!("{entry}: the priority {priority} is not a number."))?;
            let rounded = whole_number(priority).unwrap_or(given.ceil() as i64);
            by_vhost.entry(self.target.clone().or(vhost.clone())).or_default().push((
                (rounded, given),
                entry,
                priority,
            ));
        }
        for mut policies in by_vhost.into_values() {
            policies.sort_by(|(a, ..), (b, ..)| a.partial_cmp(b).expect("JSON has no NaN"));
            let mut below: Option<((i64, f64), i64)> = None;
            for (rank @ (rounded, _), entry, priority) in policies {
                let whole = below.map_or(rounded, |(its_rank, its_whole)| {
                    rounded.max(its_whole.saturating_add(i64::from(its_rank < rank)))
                });
                if whole_number(priority) != Some(whole) {
                    self.note(format!(
                        "{entry} has the priority {whole} in place of {priority}: priorities are integers here. \
                         The file's policies keep their order."
                    ));
                }
                (*priority, below) = (whole.into(), Some((rank, whole)));
            }
        }
        Ok(())
    }
}
