//! Matches the names in a header to the roles that a format needs.

use std::collections::HashSet;

use super::{Column, Fault, Kind, Table, quoted};
use crate::units::Bytes;

/// A column that a format knows: its own name, and what other programs call it.
#[derive(Clone, Copy)]
pub struct Role<'a> {
    pub name: &'a str,
    pub aliases: &'a [&'a str],
}

pub const TIME: Role = Role {
    name: "timestamp",
    aliases: &[
        "time",
        "datetime",
        "date",
        "ts",
        "epoch",
        "unix time",
        "time utc",
    ],
};

impl<'a> Role<'a> {
    pub const fn named(name: &'a str) -> Self {
        Self { name, aliases: &[] }
    }

    pub(super) fn answers_to(&self, name: &str) -> bool {
        let mut own = self.aliases.iter().chain([&self.name]);
        own.any(|own| same_name(own, name) || same_name(own, split_unit(name).0))
    }
}

/// Whether two names are equal but for case, spaces and punctuation.
pub fn same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let kept = name.chars().filter(|&c| c.is_alphanumeric() || c == '%');
        kept.flat_map(char::to_lowercase)
    }
    letters(left).eq(letters(right))
}

/// `Memory [KB]` as `Memory` and `KB`.
fn split_unit(name: &str) -> (&str, &str) {
    let inside = name.strip_suffix([']', ')']);
    inside
        .and_then(|name| name.rsplit_once(['[', '(']))
        .unwrap_or((name, ""))
}

/// What turns the unit in a name such as `Memory [KB]` into bytes, bytes per second or watts.
/// `None` for a rate that may be in bits.
fn byte_or_watt_scale(name: &str) -> Option<f64> {
    let written = split_unit(name).1.replace(' ', "");
    let unit = written.to_ascii_lowercase();
    if matches!(&*unit, "kb/s" | "mb/s" | "gb/s") && written.contains('b') {
        return None;
    }
    Some(match unit.strip_suffix("/s").unwrap_or(&unit) {
        // No one machine draws megawatts.
        "mw" => 1e-3,
        "kw" => 1e3,
        "kb" if written.starts_with("kB") => 1e3,
        "kb" | "kib" => 1024.0,
        "mb" | "mib" => Bytes::MIB.0,
        "gb" | "gib" => Bytes::GIB.0,
        _ => 1.0,
    })
}

impl Table<'_> {
    /// The factor for the unit in the name of the column at `position`.
    pub fn scale(&self, position: usize) -> Result<f64, Fault> {
        let name = &self.names()[position];
        byte_or_watt_scale(name).ok_or_else(|| {
            let advice = "give bytes per second, with a capital B";
            let name = quoted(name);
            self.in_header(format!("{name} could be in bits or bytes; {advice}"))
        })
    }

    pub fn is_mapped(&self, role: Role) -> bool {
        self.mapped_source(role).is_some()
    }

    /// The names that `--column` gives to columns.
    pub fn mapped_roles(&self) -> impl Iterator<Item = &str> {
        self.options.mappings.iter().map(|map| map.role.as_str())
    }

    /// Refuses a `--column` whose name the format has no use for, which is usually a typo.
    pub fn check_mappings(&self, roles: &[Role]) -> Result<(), Fault> {
        let is_known = |name: &&str| roles.iter().any(|role| same_name(role.name, name));
        let Some(unknown) = self.mapped_roles().find(|name| !is_known(name)) else {
            return Ok(());
        };
        let names: Vec<_> = roles.iter().map(|role| role.name).collect();
        Err(Fault::new(format!(
            "--column names {}, which is none of {}",
            quoted(unknown),
            names.join(", ")
        )))
    }

    /// The positions of the columns that play `role`: none, one, or several to be added up.
    pub fn find_parts(&self, role: Role) -> Result<Vec<usize>, Fault> {
        if let Some(source) = self.mapped_source(role) {
            if let Some(whole) = self.position_of(source)? {
                return Ok(vec![whole]);
            }
            let position = |part: &str| {
                let missing = || self.missing(part.trim(), "");
                self.position_of(part.trim())?.ok_or_else(missing)
            };
            return source.split('+').map(position).collect();
        }
        for own in [&role.name].into_iter().chain(role.aliases) {
            let with_unit = |name: &str| same_name(own, name);
            let without_unit = |name: &str| same_name(own, split_unit(name).0);
            for matches in [&with_unit as &dyn Fn(&str) -> bool, &without_unit] {
                if let Some(position) = self.only(role.name, matches)? {
                    return Ok(vec![position]);
                }
            }
        }
        Ok(Vec::new())
    }

    /// The position of the one column that plays `role`, if any does.
    pub fn find(&self, role: Role) -> Result<Option<usize>, Fault> {
        match self.find_parts(role)?[..] {
            [] => Ok(None),
            [position] => Ok(Some(position)),
            _ => Err(Fault::new(format!(
                "{} cannot be a sum of columns",
                role.name
            ))),
        }
    }

    pub fn optional(&mut self, role: Role, kind: Kind) -> Result<Option<Column>, Fault> {
        Ok(self.find(role)?.map(|position| self.take(position, kind)))
    }

    pub fn required(&mut self, role: Role, kind: Kind) -> Result<Column, Fault> {
        self.optional(role, kind)?.ok_or_else(|| self.lacks(role))
    }

    /// The position and name of every named column but one: the series of a wide table.
    pub fn others(&self, except: Option<usize>) -> Result<Vec<(usize, String)>, Fault> {
        let mut seen = HashSet::new();
        let named = self.names().iter().enumerate();
        named
            .filter(|&(at, name)| Some(at) != except && !name.is_empty())
            .map(|(at, name)| {
                let twice = || self.in_header(format!("two columns are called {}", quoted(name)));
                seen.insert(name)
                    .then(|| (at, name.clone()))
                    .ok_or_else(twice)
            })
            .collect()
    }

    /// The refusal of a file in which no column plays `role`.
    pub fn lacks(&self, role: Role) -> Fault {
        let advice = format!("; name one with --column {}=COLUMN", role.name);
        self.missing(role.name, &advice)
    }

    fn mapped_source(&self, role: Role) -> Option<&str> {
        let mut mappings = self.options.mappings.iter();
        let mapping = mappings.rfind(|map| same_name(&map.role, role.name))?;
        Some(&mapping.source)
    }

    fn position_of(&self, source: &str) -> Result<Option<usize>, Fault> {
        let by_name = match self.only(source, &|name| name == source)? {
            None => self.only(source, &|name| same_name(name, source))?,
            exact => exact,
        };
        let by_number = source.parse::<usize>().ok().and_then(|n| n.checked_sub(1));
        Ok(by_name.or(by_number.filter(|&position| position < self.names().len())))
    }

    fn only(&self, role: &str, matches: &dyn Fn(&str) -> bool) -> Result<Option<usize>, Fault> {
        let mut found = self
            .names()
            .iter()
            .enumerate()
            .filter(|(_, name)| matches(name));
        match (found.next(), found.next()) {
            (Some((first, a)), Some((second, b))) => Err(self.in_header(format!(
                "columns {} ({}) and {} ({}) could both be {role}; choose one by number with --column",
                first + 1,
                quoted(a),
                second + 1,
                quoted(b),
            ))),
            (only, _) => Ok(only.map(|(position, _)| position)),
        }
    }

    fn missing(&self, wanted: &str, advice: &str) -> Fault {
        const SHOWN: usize = 12;
        let mut names: Vec<_> = self
            .names()
            .iter()
            .filter(|name| !name.is_empty())
            .collect();
        names.sort_by_key(|name| !name.to_lowercase().contains(&wanted.to_lowercase()));
        let shown: Vec<_> = names.iter().take(SHOWN).map(|name| quoted(name)).collect();
        let present = match names.len() {
            count if !self.has_header() => format!("the file has no header, and {count} columns"),
            ..=SHOWN => format!("there are {}", shown.join(", ")),
            count => format!("there are {} and {} more", shown.join(", "), count - SHOWN),
        };
        self.in_header(format!(
            "no column is called {} ({present}){advice}",
            quoted(wanted)
        ))
    }

    fn in_header(&self, cause: String) -> Fault {
        Fault {
            line: self.layout.header_line,
            cause,
        }
    }
}
