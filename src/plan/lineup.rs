//! All contenders of a run: one for each argument and each value of its lists, each with a name.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::argument::{Argument, Parsed};
use super::contender::Contender;
use super::sources::Sources;
use crate::database::Registry;
use crate::model::{INVENTORY, List, check_target_name, namesake_of};

pub struct Lineup<'a> {
    pub contenders: Vec<Contender<'a>>,
    pub sources: Sources,
    pub list: Option<List>,
}

/// From `-L NAME VALUE,…`.
pub struct Values {
    name: String,
    values: Vec<String>,
}

impl Values {
    pub fn of(name: &str, list: &str) -> Result<Values> {
        let name = name.trim();
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        ensure!(
            is_word && (1..=30).contains(&name.len()),
            "-L takes a short name, and then its values"
        );
        let values: Vec<String> = list.split(',').map(|value| value.trim().into()).collect();
        ensure!(values.iter().all(|value| !value.is_empty()), "-L {name} has an empty value");
        Ok(Values { name: name.into(), values })
    }
}

impl<'a> Lineup<'a> {
    pub fn of(
        arguments: &[Argument],
        lists: &[Values],
        base: &Path,
        registry: &'a Registry,
    ) -> Result<Lineup<'a>> {
        for (place, Values { name, .. }) in lists.iter().enumerate() {
            ensure!(
                lists[..place].iter().all(|list| list.name != *name),
                "-L {name} is given twice"
            );
            ensure!(
                arguments.iter().any(|of| of.uses(name)),
                "no contender has {{{name}}}, for -L {name}"
            );
        }
        let mut all = Vec::new();
        // Where each run through the first list begins.
        let mut series = Vec::new();
        let mut is_private = false;
        for (number, argument) in (1..).zip(arguments) {
            let expanded = expand(argument, lists)?;
            if let Some(first) = lists.first().filter(|first| argument.uses(&first.name)) {
                series.extend((all.len()..all.len() + expanded.len()).step_by(first.values.len()));
            }
            for each in expanded {
                let parsed =
                    each.parse(base, registry).with_context(|| format!("contender {number}"))?;
                is_private |= lists.first().is_some_and(|first| argument.hides(&first.name, &each));
                all.push(parsed);
            }
            check_count(all.len())?;
        }
        ensure!(
            all.len() > 1,
            "versus needs two contenders or more, as in `dbassay versus postgres valkey`; `dbassay run` measures one"
        );
        let names = names(&all, registry)?;
        let list = lists.first().map(|Values { name, values }| {
            let shown = |(number, value): (usize, &String)| {
                if is_private { format!("#{number}") } else { value.clone() }
            };
            let series =
                series.iter().map(|start| names[*start..][..values.len()].to_vec()).collect();
            List { name: name.clone(), values: (1..).zip(values).map(shown).collect(), series }
        });
        let sources = names.iter().cloned().zip(all.iter().map(|of| of.source.clone())).collect();
        let named = |(of, name): (Parsed<'a>, String)| Contender { name, ..of.contender };
        Ok(Lineup { contenders: all.into_iter().zip(names).map(named).collect(), sources, list })
    }
}

fn check_count(count: usize) -> Result<()> {
    let most = INVENTORY.bounds.contenders;
    ensure!(count <= most, "there may be {most} contenders, with all values of -L");
    Ok(())
}

/// Each combination of the lists that it uses. The first list changes fastest.
fn expand(argument: &Argument, lists: &[Values]) -> Result<Vec<Argument>> {
    let mut all = vec![argument.clone()];
    for Values { name, values } in lists.iter().rev().filter(|list| argument.uses(&list.name)) {
        check_count(all.len() * values.len())?;
        all =
            all.iter().flat_map(|each| values.iter().map(|value| each.with(name, value))).collect();
    }
    Ok(all)
}

/// What may tell a contender from others of its target, and is published in any case.
fn marks(Parsed { contender, source, .. }: &Parsed) -> Vec<String> {
    let settings = contender.settings.iter().map(|(name, value)| format!("{name}={value}"));
    let setup =
        contender.setup.iter().filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()));
    let kinds = [
        ("url", source.url.is_some()),
        ("programs", source.programs.is_some()),
        ("image", source.image.is_some()),
    ];
    let kinds = kinds.into_iter().filter(|(_, has)| *has).map(|(kind, _)| kind.to_owned());
    settings.chain(setup).chain(kinds).collect()
}

/// Its `--name`, or its target with what sets it apart, or else its target and its number.
fn names(all: &[Parsed], registry: &Registry) -> Result<Vec<String>> {
    let described = |of: &Parsed| {
        let namesakes = || all.iter().filter(|other| other.contender.name == of.contender.name);
        let own = marks(of)
            .into_iter()
            .filter(|mark| !namesakes().all(|other| marks(other).contains(mark)));
        own.fold(of.contender.name.clone(), |name, mark| format!("{name}+{mark}"))
    };
    let wished: Vec<String> =
        all.iter().map(|of| of.name.clone().unwrap_or_else(|| described(of))).collect();
    let mut names = Vec::new();
    let mut seen = BTreeSet::new();
    for ((number, of), wish) in (1..).zip(all).zip(&wished) {
        let is_alone = wished.iter().filter(|other| other.eq_ignore_ascii_case(wish)).count() == 1;
        let is_usable = of.name.is_some() || is_alone && check_target_name(wish).is_ok();
        let name = if is_usable { wish.clone() } else { format!("{}-{number}", of.contender.name) };
        check_target_name(&name).context("--name")?;
        ensure!(seen.insert(name.to_lowercase()), "two contenders are named {name}");
        let namesake = registry.named(namesake_of(&name)).ok().map(|found| found.name());
        ensure!(
            namesake.is_none_or(|namesake| namesake == of.contender.database.name()),
            "{name} is the name of another database"
        );
        names.push(name);
    }
    Ok(names)
}
