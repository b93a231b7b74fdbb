//! Readings from `/proc` and the cgroups, and telling systemd that the broker is ready.

use std::path::Path;
use std::{fs, io};

pub fn host_name() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().into())
}

pub fn total_memory_bytes() -> Option<u64> {
    total_bytes("/".as_ref())
}

pub fn resident_bytes() -> Option<u64> {
    read_field("/proc/self/status".as_ref(), "VmRSS:")
}

/// How many files are open, if that is cheap to learn: since Linux 6.2 it is the size of `/proc/self/fd`.
pub fn open_files_if_counted() -> Option<u64> {
    fs::metadata("/proc/self/fd").map(|folder| folder.len()).ok().filter(|&count| count > 0)
}

/// Lets the services that are ordered after this one start. It does nothing outside systemd.
pub fn report_ready() -> io::Result<()> {
    sd_notify::notify(&[sd_notify::NotifyState::Ready])
}

/// The machine's memory, or the lowest limit of the process's cgroup and those above it. Outside tests, `root` is `/`.
fn total_bytes(root: &Path) -> Option<u64> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|it| it == "memory") => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        // A container may have its own group mounted as the root, and then only the last of these files exists.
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

/// Bounds what each socket of `listener` takes and cannot send yet.
pub fn limit_unsent(listener: &std::net::TcpListener, bytes: u32) -> io::Result<()> {
    socket2::SockRef::from(listener).set_tcp_notsent_lowat(bytes)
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
