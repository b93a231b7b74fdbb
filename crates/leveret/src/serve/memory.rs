//! The memory alarm. The figures come from Linux's `/proc`; without it there is no alarm.

use super::inbox::Event;
use crate::node::Node;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const MEASURE_INTERVAL: Duration = Duration::from_millis(250);
/// Publishers go on once use is under the limit by one part in this many, so that the alarm does not flap.
const MARGIN_SHARE: u64 = 20;

/// The machine's memory, or the lowest limit of the process's cgroup and those above it. `root` is `/`.
pub fn total_bytes(root: &Path) -> Option<u64> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|it| it == "memory") => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        // A container may have its own group mounted as the root, and so only the last of these.
        let files = Path::new(group).ancestors().map(|group| root.join(mount).join(group).join(file));
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    });
    limits.chain(read_field(&root.join("proc/meminfo"), "MemTotal:")).min()
}

fn read_field(path: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
    kibibytes.parse::<u64>().ok().map(|number| number << 10)
}

/// Measures once now, and then on the current runtime.
pub fn watch(node: Arc<Node>) {
    if measure(&node).is_none() {
        return tracing::warn!("memory cannot be measured on this system, so there is no memory alarm");
    }
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(MEASURE_INTERVAL).await;
            measure(&node);
        }
    });
}

fn measure(node: &Arc<Node>) -> Option<()> {
    let (gauge, resident) = (&node.memory, read_field("/proc/self/status".as_ref(), "VmRSS:")?);
    gauge.bytes.store(resident, Relaxed);
    let (limit, was_high) = (gauge.limit_bytes.load(Relaxed), gauge.is_alarmed.load(Relaxed));
    let is_high = resident > limit - if was_high { limit / MARGIN_SHARE } else { 0 };
    if is_high != was_high {
        let verdict = if is_high { "set: publishers are blocked" } else { "cleared" };
        tracing::warn!(
            "memory alarm {verdict}; {} MiB is in use, and the limit is {} MiB",
            resident >> 20,
            limit >> 20
        );
        gauge.is_alarmed.store(is_high, Relaxed);
        node.announce();
    }
    if is_high {
        give_back_if_high(node);
        let own = node.clone();
        node.tell(Event::Call(Box::new(move |_| give_back_if_high(&own))));
    }
    Some(())
}

/// The allocator returns a thread's freed memory only in the course of later work, which the alarm has stopped. So
/// each thread that allocates messages calls this from time to time.
pub fn give_back_if_high(node: &Node) {
    if node.memory.is_alarmed.load(Relaxed) {
        mimalloc::collect(true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [("proc/meminfo", "MemTotal:   1000 kB\nMemFree: 5 kB\n")].iter().chain(files) {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        total_bytes(root.path())
    }

    #[test]
    fn the_total_is_the_lowest_of_the_machine_and_every_enclosing_cgroup() {
        assert_eq!(total_with(&[]), Some(1_024_000));
        let service = [("proc/self/cgroup", "0::/a.slice/b\n"), ("sys/fs/cgroup/a.slice/b/memory.max", "max\n")];
        assert_eq!(total_with(&service), Some(1_024_000));
        assert_eq!(total_with(&[service[0], service[1], ("sys/fs/cgroup/a.slice/memory.max", "700\n")]), Some(700));
        assert_eq!(total_with(&[("proc/self/cgroup", "0::/\n"), ("sys/fs/cgroup/memory.max", "800\n")]), Some(800));

        let (old, file) =
            (("proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/x\n"), "sys/fs/cgroup/memory/memory.limit_in_bytes");
        assert_eq!(total_with(&[old, (file, "900\n")]), Some(900));
        assert_eq!(total_with(&[old, (file, "9223372036854771712\n")]), Some(1_024_000));
    }
}
