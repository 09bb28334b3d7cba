//! What a container has used.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bollard::models::ContainerBlkioStatEntry;
use bollard::query_parameters::StatsOptions;
use futures_util::StreamExt;

use super::container::Container;
use crate::model::NodeUse;
use crate::runtime::procfs::Process;

impl Container<'_> {
    pub async fn usage(
        &self,
        node: String,
        with_memory: bool,
        device: Option<u64>,
    ) -> Result<NodeUse> {
        let options = StatsOptions { stream: false, one_shot: true };
        let mut replies = self.engine.docker.stats(&self.name, Some(options));
        let stats = self.engine.ask(async { replies.next().await.transpose() }).await?;
        let stats = stats.context("Docker gave no statistics")?;
        let nanoseconds = stats.cpu_stats.and_then(|cpu| cpu.cpu_usage?.total_usage);
        let memory_bytes =
            stats.memory_stats.and_then(|memory| without_cache(memory.usage?, &memory.stats?));
        let blocks = stats.blkio_stats.and_then(|blocks| blocks.io_service_bytes_recursive);
        let blocks = blocks.unwrap_or_default();
        let mut used = NodeUse {
            node,
            cpu_seconds: nanoseconds.map(|ns| ns as f64 / 1e9),
            memory_bytes,
            disk_read_bytes: block_bytes(&blocks, &["read", "Read"]),
            // cgroup v1 says `Write`, and leaves out what the kernel writes back by itself.
            disk_written_bytes: block_bytes(&blocks, &["write"]),
            device_written_bytes: device,
        };
        // Docker's block I/O is empty on many hosts, and Podman does not tell the page cache.
        // /proc has both where we may look.
        if self.engine.remote.is_none() {
            let root = self.state().await?.pid.and_then(|id| Process::with_id(id as i32));
            let root = root.context("the container has no process on this host")?;
            let with_memory = with_memory && used.memory_bytes.is_none();
            let seen =
                tokio::task::spawn_blocking(move || root.usage(String::new(), with_memory, device))
                    .await?;
            used.memory_bytes = used.memory_bytes.or(seen.memory_bytes);
            used.disk_read_bytes = seen.disk_read_bytes.or(used.disk_read_bytes);
            used.disk_written_bytes = used.disk_written_bytes.or(seen.disk_written_bytes);
        }
        Ok(used)
    }
}

/// Each layer of LVM or RAID has an entry for the same bytes, and the top layer's has them all.
fn block_bytes(entries: &[ContainerBlkioStatEntry], names: &[&str]) -> Option<u64> {
    let wanted = entries.iter().filter(|entry| names.contains(&entry.op.as_deref().unwrap_or("")));
    wanted.filter_map(|entry| entry.value).max()
}

/// The kernel counts shared memory as page cache, but it is where servers keep their buffers. So
/// only the lists of file pages are subtracted, which cgroup v1 prefixes with `total_`.
fn without_cache(usage: u64, stats: &HashMap<String, u64>) -> Option<u64> {
    let pages = |name: &str| stats.get(&format!("total_{name}")).or(stats.get(name));
    Some(usage.saturating_sub(pages("active_file")? + pages("inactive_file")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_through_several_layers_counts_once() {
        let entries =
            [("write", 300), ("write", 150), ("write", 150), ("read", 900)].map(|(op, bytes)| {
                ContainerBlkioStatEntry {
                    op: Some(op.into()),
                    value: Some(bytes),
                    ..Default::default()
                }
            });
        assert_eq!(block_bytes(&entries, &["write"]), Some(300));
        assert_eq!(block_bytes(&entries, &["Write"]), None);
    }

    #[test]
    fn page_cache_is_subtracted_under_both_cgroup_versions() {
        let stats = |pairs: &[(&str, u64)]| pairs.iter().map(|&(k, v)| (k.to_owned(), v)).collect();
        let v1 =
            stats(&[("active_file", 1), ("total_active_file", 10), ("total_inactive_file", 20)]);
        let v2 = stats(&[("active_file", 10), ("inactive_file", 20), ("shmem", 40)]);
        assert_eq!([without_cache(100, &v1), without_cache(100, &v2)], [Some(70); 2]);
        assert_eq!(without_cache(100, &stats(&[])), None);
    }
}
