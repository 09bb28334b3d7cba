//! All targets in one case: those that are equals are ranked, and the rest stand beside them.

use super::{Entry, Obstacle, Ratio, Speed};
use crate::model::{Cell, INVENTORY, Spread};

pub struct Contest<'a> {
    pub cell: &'a Cell,
    pub case: &'a str,
    /// Each group of equals, the largest first and each by speed; then the rest, by name.
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    /// The target, and its run if the target has several rows.
    pub name: String,
    pub entry: Entry<'a>,
    pub place: Place,
}

/// A lower bound's least speed over that of the fastest equal with an exact figure.
pub struct Lead<'a> {
    pub row: &'a Row<'a>,
    pub over: &'a Row<'a>,
    pub least: f64,
}

pub enum Place {
    Ranked {
        group: usize,
        /// One more than the number of equals that are sure to be faster.
        rank: usize,
        /// The group's highest speed over this one. Absent for that one itself.
        behind: Option<Ratio>,
    },
    /// With no obstacle if no other target has a figure.
    Aside(Vec<Obstacle>),
    NoThroughput,
}

/// Cells in the inventory's order, and their cases in the order in which they first appear.
pub fn contests<'a>(mut entries: Vec<Entry<'a>>) -> Vec<Contest<'a>> {
    entries.sort_by_key(|entry| {
        let Cell { family, nodes } = &entry.result().cell;
        (INVENTORY.families.iter().take_while(|known| known.name != *family).count(), *nodes)
    });
    let cells = classes(entries, |a, b| a.result().cell == b.result().cell).into_iter();
    let cases = cells.flat_map(|cell| classes(cell, |a, b| a.result().case == b.result().case));
    cases.map(Contest::of).collect()
}

fn classes<T>(items: Vec<T>, alike: impl Fn(&T, &T) -> bool) -> Vec<Vec<T>> {
    let mut classes: Vec<Vec<T>> = Vec::new();
    for item in items {
        match classes.iter_mut().find(|class| class.iter().all(|member| alike(member, &item))) {
            Some(class) => class.push(item),
            None => classes.push(vec![item]),
        }
    }
    classes
}

impl<'a> Contest<'a> {
    fn of(mut entries: Vec<Entry<'a>>) -> Contest<'a> {
        // So that the order in which runs are named decides nothing.
        entries.sort_by_key(|entry| &entry.result().target);
        let speeds: Vec<Option<Spread>> = entries.iter().map(Entry::speed).collect();
        let measured = entries.iter().zip(&speeds);
        let measured = measured.filter_map(|(entry, speed)| Some((entry, speed.as_ref()?)));
        let measured: Vec<(&Entry, &Spread)> = measured.collect();
        let fit = measured.iter().copied().filter(|(entry, _)| entry.unfit().is_empty());
        let mut groups = classes(fit.collect(), |a, b| a.0.unlike(b.0).is_empty());
        groups.retain(|group| group.len() > 1);
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));

        let mut placed: Vec<(&Entry, Place)> = Vec::new();
        for (group, members) in groups.iter_mut().enumerate() {
            members.sort_by(|a, b| b.1.mean.total_cmp(&a.1.mean));
            for (index, (entry, _)) in members.iter().enumerate() {
                let ratios = || members[..index].iter().filter_map(|(other, _)| other.over(entry));
                let rank = 1 + ratios().filter(|ratio| ratio.speed() == Speed::Faster).count();
                placed.push((entry, Place::Ranked { group, rank, behind: ratios().next() }));
            }
        }
        // Differences are told against the ranked, or else against the commonest conditions.
        let peers =
            |entry: &Entry| measured.iter().filter(|m| entry.unlike(m.0).is_empty()).count();
        for (entry, _) in &measured {
            if placed.iter().any(|(ranked, _)| std::ptr::eq(*ranked, *entry)) {
                continue;
            }
            let others = measured.iter().map(|m| m.0).filter(|other| !std::ptr::eq(*other, *entry));
            let usual = others.max_by_key(|other| (peers(other), entry.unlike(other).is_empty()));
            let reference = groups.first().map(|group| group[0].0).or(usual);
            let unlike = reference.map(|other| entry.unlike(other)).unwrap_or_default();
            let mut obstacles = [unlike, entry.unfit()].concat();
            if obstacles.is_empty() && reference.is_some() {
                obstacles.push(Obstacle::new("no equal", "no other figure is fit to compare"));
            }
            placed.push((entry, Place::Aside(obstacles)));
        }
        let rest = entries.iter().filter(|entry| entry.rate().is_none());
        placed.extend(rest.map(|entry| (entry, Place::NoThroughput)));

        let row = |(entry, place): (&Entry<'a>, Place)| {
            let target = &entry.result().target;
            let name = match entries.iter().filter(|e| e.result().target == *target).count() {
                1 => target.clone(),
                _ => format!("{target} (run {})", entry.parts[0].run + 1),
            };
            Row { name, entry: entry.clone(), place }
        };
        let first = entries[0].result();
        Contest {
            cell: &first.cell,
            case: &first.case,
            rows: placed.into_iter().map(row).collect(),
        }
    }

    /// Each group has two rows or more.
    pub fn groups(&self) -> impl Iterator<Item = &[Row<'a>]> {
        self.rows.chunk_by(|a, b| a.group() == b.group()).filter(|rows| rows[0].group().is_some())
    }

    /// Of each group that has one, the row that is sure to be faster than all its equals.
    pub fn winners(&self) -> impl Iterator<Item = &Row<'a>> {
        self.groups().filter_map(Row::winner).filter(|row| !self.may_be_outrun(row))
    }

    /// By a lower bound that is above it, or by an equal whose true speed is not known.
    pub fn may_be_outrun(&self, row: &Row) -> bool {
        let speed = |entry: &Entry| entry.speed().map(|speed| speed.mean);
        let mut bounds =
            self.rows.iter().map(|row| &row.entry).filter(|entry| entry.is_lower_bound());
        bounds
            .any(|bound| speed(bound) > speed(&row.entry) || bound.is_bounded_equal_of(&row.entry))
    }

    /// The lower bounds that are sure to be faster than all their equals with exact figures.
    pub fn leads<'s>(&'s self) -> Vec<Lead<'s>> {
        let lead = |row: &'s Row<'a>| {
            let entry = &row.entry;
            let equals = self.rows.iter().filter(|other| entry.is_bounded_equal_of(&other.entry));
            let leads = equals
                .map(|over| Some(Lead { row, over, least: entry.least_lead_over(&over.entry)? }));
            let leads: Vec<Lead> = leads.collect::<Option<_>>()?;
            leads.into_iter().min_by(|a, b| a.least.total_cmp(&b.least))
        };
        self.rows.iter().filter_map(lead).collect()
    }
}

impl<'a> Row<'a> {
    pub fn winner<'g>(group: &'g [Row<'a>]) -> Option<&'g Row<'a>> {
        group.split_first().filter(|(_, rest)| rest.iter().all(Row::is_beaten)).map(|found| found.0)
    }

    pub fn group(&self) -> Option<usize> {
        match self.place {
            Place::Ranked { group, .. } => Some(group),
            _ => None,
        }
    }

    pub fn rank(&self) -> Option<usize> {
        match self.place {
            Place::Ranked { rank, .. } => Some(rank),
            _ => None,
        }
    }

    pub fn behind(&self) -> Option<Ratio> {
        match self.place {
            Place::Ranked { behind, .. } => behind,
            _ => None,
        }
    }

    /// Whether the first of its group is sure to be faster.
    pub fn is_beaten(&self) -> bool {
        self.behind().is_some_and(|ratio| ratio.speed() == Speed::Faster)
    }

    pub fn obstacles(&self) -> &[Obstacle] {
        match &self.place {
            Place::Aside(obstacles) => obstacles,
            _ => &[],
        }
    }
}
