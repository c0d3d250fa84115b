//! A guarantee or a cap, as the settings file writes it.

use std::collections::BTreeMap;

use bobbin_protocol::{Cores, Memory};
use serde::Deserialize;
use toml::Value;

use crate::queue::{Amounts, Resource};

const FORMS: &str = r#"write "25%", or a table such as { cores = 4, memory = "8g", gpu = "50%" }"#;

/// So much of some resources, or a part of the whole cluster.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Quota {
    percent_of_all: Option<f64>,
    each: BTreeMap<String, Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quantity {
    Exactly(u64),
    Percent(f64),
}

impl Quota {
    /// How much it means of each resource that it names, in a cluster of that capacity.
    pub(crate) fn resolve(
        &self,
        capacity: &Amounts,
        round: fn(f64) -> f64,
    ) -> BTreeMap<String, u64> {
        let all = self.percent_of_all.into_iter().flat_map(|percent| {
            capacity.iter().map(move |(resource, _)| (resource.name(), Quantity::Percent(percent)))
        });
        let each = self.each.iter().map(|(name, &quantity)| (name.as_str(), quantity));
        let amount = |name, quantity| match quantity {
            Quantity::Exactly(amount) => amount,
            Quantity::Percent(percent) => {
                round(capacity.get(Resource::named(name)) as f64 * percent / 100.0) as u64
            }
        };
        all.chain(each).map(|(name, quantity)| (name.to_owned(), amount(name, quantity))).collect()
    }

    /// A resource of which `parts` together come to more than this, whatever the cluster's size.
    pub(super) fn passed_by<'a>(&'a self, parts: &[&'a Self]) -> Option<&'a str> {
        let named = parts.iter().chain([&self]).flat_map(|it| it.each.keys()).map(String::as_str);
        let names: Vec<_> = ["cores", "memory"].into_iter().chain(named).collect();
        names.into_iter().find(|name| {
            let (mut exactly, mut percent) = (0u64, 0.0);
            for quantity in parts.iter().filter_map(|part| part.get(name)) {
                match quantity {
                    Quantity::Exactly(more) => exactly = exactly.saturating_add(more),
                    Quantity::Percent(more) => percent += more,
                }
            }
            match self.get(name) {
                Some(Quantity::Exactly(most)) => exactly > most,
                Some(Quantity::Percent(most)) => percent > most + 1e-9,
                None => percent > 100.0 + 1e-9,
            }
        })
    }

    fn get(&self, name: &str) -> Option<Quantity> {
        self.each.get(name).copied().or(self.percent_of_all.map(Quantity::Percent))
    }
}

impl TryFrom<Value> for Quota {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => {
                Ok(Self { percent_of_all: Some(percent(&text)?), each: BTreeMap::new() })
            }
            Value::Table(table) => {
                let each = table.into_iter().map(|(name, value)| {
                    let quantity =
                        quantity(&name, value).map_err(|why| format!("{name}: {why}"))?;
                    Ok((name, quantity))
                });
                Ok(Self { percent_of_all: None, each: each.collect::<Result<_, String>>()? })
            }
            _ => Err(FORMS.to_owned()),
        }
    }
}

fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
    let number = number.filter(|number| (0.0..=100.0).contains(number));
    number.ok_or_else(|| format!("`{text}` is not a percentage from 0% to 100%: {FORMS}"))
}

fn quantity(name: &str, value: Value) -> Result<Quantity, String> {
    // Any other name is that of a countable resource, so a slip would silently limit nothing.
    let meant = match name.to_lowercase().as_str() {
        "cores" | "core" | "cpu" | "cpus" | "vcores" => "cores",
        "memory" | "mem" | "ram" => "memory",
        _ => name,
    };
    if meant != name {
        return Err(format!("write `{meant}`"));
    }
    let text = match value {
        Value::String(text) if text.ends_with('%') => return percent(&text).map(Quantity::Percent),
        Value::String(text) => text,
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        _ => return Err(FORMS.to_owned()),
    };
    let amount = match Resource::named(name) {
        Resource::Cores => text.parse().map(|Cores(it)| it).map_err(|error| error.to_string()),
        Resource::Memory => text.parse().map(|Memory(it)| it).map_err(|error| error.to_string()),
        Resource::Counted(_) => text.parse::<u32>().map(u64::from).map_err(|_| {
            format!("`{text}` is not a whole number, and only `cores` and `memory` take others")
        }),
    };
    amount.map(Quantity::Exactly)
}
