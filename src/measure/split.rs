//! Which client performs which numbered operations.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    /// Clients take turns with so many consecutive operations, which may depend on each other.
    Interleaved { group: u64 },
    /// Each client has one range.
    Ranges,
}

/// One client's operations, in its order.
pub struct Share {
    next: u64,
    end: u64,
    group: u64,
    left_in_group: u64,
    /// The other clients' operations between two groups.
    skip: u64,
}

impl Split {
    pub fn group(self) -> u64 {
        match self {
            Split::Interleaved { group } => group,
            Split::Ranges => 1,
        }
    }

    pub fn share(self, operations: u64, client: u32, clients: u32) -> Share {
        let [client, clients] = [client, clients].map(u64::from);
        let group = self.group();
        let (next, end, skip) = match self {
            Split::Interleaved { .. } => (client * group, operations, (clients - 1) * group),
            Split::Ranges => {
                (operations * client / clients, operations * (client + 1) / clients, 0)
            }
        };
        Share { next, end, group, left_in_group: group, skip }
    }

    /// The client that performs operation `number`, and its position in that client's share.
    pub fn place(self, operations: u64, number: u64, clients: u32) -> (usize, u64) {
        let clients = u64::from(clients);
        match self {
            Split::Interleaved { group } => {
                let turn = number / group;
                ((turn % clients) as usize, turn / clients * group + number % group)
            }
            Split::Ranges => {
                let client = ((number + 1) * clients - 1) / operations;
                (client as usize, number - operations * client / clients)
            }
        }
    }
}

impl Share {
    pub fn is_between_groups(&self) -> bool {
        self.left_in_group == self.group
    }
}

impl Iterator for Share {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let number = Some(self.next).filter(|next| *next < self.end)?;
        self.next += 1;
        self.left_in_group -= 1;
        if self.left_in_group == 0 {
            self.left_in_group = self.group;
            self.next += self.skip;
        }
        Some(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_disjoint_and_complete_and_a_group_stays_with_one_client() {
        let splits =
            [Split::Interleaved { group: 1 }, Split::Interleaved { group: 4 }, Split::Ranges];
        for (split, clients) in splits.into_iter().flat_map(|s| [(s, 1), (s, 7), (s, 500)]) {
            for operations in [0, 1, 6, 256, 499, 500, 501, 10_007] {
                let mut all = Vec::new();
                for client in 0..clients {
                    for (position, number) in (0..).zip(split.share(operations, client, clients)) {
                        let place = split.place(operations, number, clients);
                        assert_eq!(place, (client as usize, position));
                        assert_eq!(number % split.group(), position % split.group());
                        all.push(number);
                    }
                }
                all.sort_unstable();
                assert!(all.into_iter().eq(0..operations), "{split:?} {clients} {operations}");
            }
        }
    }
}
