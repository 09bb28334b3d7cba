//! Shares the machine between client and servers.

use anyhow::{Result, ensure};

use crate::model::{INVENTORY, LimitOptions};
use crate::runtime::cpus;

#[derive(Debug, PartialEq)]
pub struct Shares {
    /// The client's CPUs and the servers'. Absent where there is only one core.
    pub cpus: Option<(Vec<usize>, Vec<usize>)>,
    pub node_memory_bytes: u64,
}

impl Shares {
    /// `cores` lists each physical core's CPUs.
    pub fn of(options: &LimitOptions, cores: &[Vec<usize>], memory_bytes: u64) -> Result<Shares> {
        let all = cores.concat();
        for cpu in [&options.client_cpus, &options.server_cpus].into_iter().flatten().flatten() {
            ensure!(
                all.contains(cpu),
                "there is no CPU {cpu} here; the CPUs are {}",
                cpus::list(&all)
            );
        }
        let untouched_by = |set: &[usize]| {
            let free = cores.iter().filter(|core| !core.iter().any(|cpu| set.contains(cpu)));
            free.flatten().copied().collect::<Vec<_>>()
        };
        let client = match (&options.client_cpus, &options.server_cpus) {
            (Some(client), _) => Some(client.clone()),
            (None, Some(servers)) => Some(untouched_by(servers)),
            (None, None) => (cores.len() > 1).then(|| cores[..(cores.len() / 4).max(1)].concat()),
        };
        let cpus = client
            .map(|client| (options.server_cpus.clone().unwrap_or(untouched_by(&client)), client));
        if let Some((servers, client)) = &cpus {
            let apart = servers.iter().all(|cpu| untouched_by(client).contains(cpu));
            ensure!(
                apart && !servers.is_empty() && !client.is_empty(),
                "--client-cpus and --server-cpus must each get a physical core of their own; the CPUs, by core, are {cores:?}"
            );
        }

        // A quarter each leaves room for three nodes and the client, and is the same on one node.
        let least = INVENTORY.bounds.least_node_memory_bytes;
        let fitting =
            (memory_bytes / 4 / least * least).clamp(least, INVENTORY.defaults.node_memory_bytes);
        let node_memory_bytes = options.node_memory_bytes.unwrap_or(fitting);
        ensure!(
            (least..=memory_bytes).contains(&node_memory_bytes),
            "--memory must be from {} MiB to this machine's {} MiB",
            least >> 20,
            memory_bytes >> 20
        );
        Ok(Shares { cpus: cpus.map(|(servers, client)| (client, servers)), node_memory_bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(client: Option<&[usize]>, servers: Option<&[usize]>, gib: u64) -> Result<Shares> {
        let options = LimitOptions {
            client_cpus: client.map(Vec::from),
            server_cpus: servers.map(Vec::from),
            node_memory_bytes: None,
        };
        Shares::of(&options, &[vec![0, 3], vec![1, 4], vec![2, 5]], gib << 30)
    }

    #[test]
    fn the_split_follows_physical_cores_and_memory_fits() {
        let cpus = Some((vec![0, 3], vec![1, 4, 2, 5]));
        assert_eq!(shares(None, None, 64).unwrap(), Shares { cpus, node_memory_bytes: 4 << 30 });
        let cpus = Some((vec![1, 4, 2, 5], vec![0]));
        assert_eq!(
            shares(None, Some(&[0]), 6).unwrap(),
            Shares { cpus, node_memory_bytes: 1536 << 20 }
        );
        assert_eq!(
            Shares::of(&LimitOptions::default(), &[vec![0, 1]], 1 << 32).unwrap().cpus,
            None
        );
    }

    #[test]
    fn sets_that_share_a_core_or_leave_none_are_refused() {
        assert!(shares(Some(&[0]), Some(&[3]), 8).is_err());
        assert!(shares(Some(&[0, 1, 2]), None, 8).is_err());
        assert!(shares(Some(&[9]), None, 8).is_err());
    }
}
