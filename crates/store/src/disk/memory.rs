//! A disk in memory that behaves as badly as [`Disk`] allows.

use super::{Disk, DiskFile};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

const SECTOR_BYTES: usize = 512;

/// One call that goes wrong.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    /// How many calls that change the disk succeed first.
    pub after_calls: u64,
    pub kind: ErrorKind,
}

/// Clones are the same disk.
#[derive(Clone)]
pub struct MemoryDisk(Arc<Mutex<DiskState>>);

type FileNames = BTreeMap<String, usize>;

struct DiskState {
    files: Vec<FileBytes>,
    names: FileNames,
    synced_names: FileNames,
    unsynced_changes: Vec<NameChange>,
    random: fastrand::Rng,
    capacity_bytes: u64,
    fault: Option<Fault>,
    survivors: Option<Vec<MemoryDisk>>,
}

#[derive(Default)]
struct FileBytes {
    current: Arc<Vec<u8>>,
    synced: Arc<Vec<u8>>,
    /// What has been written since the last sync.
    dirty: Vec<Range<usize>>,
    /// What a failed sync has given up for good.
    dropped: Vec<Range<usize>>,
}

/// A creation, a removal, or both at once, which is a rename.
struct NameChange {
    file: usize,
    from: Option<String>,
    to: Option<String>,
}

impl NameChange {
    fn apply(&self, names: &mut FileNames) {
        if let Some(from) = self.from.as_ref().filter(|from| names.get(*from) == Some(&self.file)) {
            names.remove(from);
        }
        if let Some(to) = &self.to {
            names.insert(to.clone(), self.file);
        }
    }
}

impl MemoryDisk {
    pub fn with_seed(seed: u64) -> Self {
        Self::holding(Vec::new(), FileNames::new(), seed)
    }

    fn holding(files: Vec<FileBytes>, names: FileNames, seed: u64) -> Self {
        Self(Arc::new(Mutex::new(DiskState {
            files,
            synced_names: names.clone(),
            names,
            unsynced_changes: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
            capacity_bytes: u64::MAX,
            fault: None,
            survivors: None,
        })))
    }

    /// One of the disks that a power cut at this moment could leave.
    pub fn after_power_cut(&self) -> Self {
        self.state().survivor()
    }

    /// From now on, takes [`Self::after_power_cut`] after every call that changes the disk.
    pub fn cut_power_at_every_call(&self) {
        self.state().survivors = Some(Vec::new());
    }

    pub fn take_survivors(&self) -> Vec<Self> {
        self.state().survivors.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn inject(&self, fault: Fault) {
        self.state().fault = Some(fault);
    }

    /// Whether an injected fault is still to come.
    pub fn is_armed(&self) -> bool {
        self.state().fault.is_some()
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.state().capacity_bytes = bytes;
    }

    pub fn used_bytes(&self) -> u64 {
        self.state().used_bytes()
    }

    fn state(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock().expect("no thread panics while it holds the disk")
    }

    fn change<T>(&self, change: impl FnOnce(&mut DiskState) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.state();
        if let Some(fault) = state.fault.take() {
            let after_calls = fault.after_calls.checked_sub(1).ok_or(fault.kind)?;
            state.fault = Some(Fault { after_calls, ..fault });
        }
        let outcome = change(&mut state);
        if let Some(mut survivors) = state.survivors.take() {
            survivors.push(state.survivor());
            state.survivors = Some(survivors);
        }
        outcome
    }
}

impl DiskState {
    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn change_name(&mut self, file: usize, from: Option<&str>, to: Option<&str>) {
        let change = NameChange { file, from: from.map(Into::into), to: to.map(Into::into) };
        change.apply(&mut self.names);
        self.unsynced_changes.push(change);
    }

    fn used_bytes(&self) -> u64 {
        self.names.values().map(|&file| self.files[file].current.len() as u64).sum()
    }

    fn survivor(&mut self) -> MemoryDisk {
        let mut names = self.synced_names.clone();
        self.unsynced_changes.iter().filter(|_| self.random.bool()).for_each(|change| change.apply(&mut names));
        let mut files = Vec::new();
        for file in names.values_mut() {
            let left = self.files[*file].torn(&mut self.random);
            *file = files.len();
            files.push(FileBytes { current: left.clone(), synced: left, ..FileBytes::default() });
        }
        MemoryDisk::holding(files, names, self.random.u64(..))
    }
}

impl FileBytes {
    /// The synced contents, with none, some, most or all of the sectors written since.
    fn torn(&self, random: &mut fastrand::Rng) -> Arc<Vec<u8>> {
        let kept_percent = [0, 50, 95, 100][random.usize(..4)];
        if kept_percent == 0 || Arc::ptr_eq(&self.current, &self.synced) {
            return self.synced.clone();
        }
        let mut left = self.synced.to_vec();
        left.resize(if random.bool() { self.current.len() } else { random.usize(left.len()..=self.current.len()) }, 0);
        for (old, new) in left.chunks_mut(SECTOR_BYTES).zip(self.current.chunks(SECTOR_BYTES)) {
            if random.u8(..100) < kept_percent {
                old.copy_from_slice(&new[..old.len()]);
            }
        }
        Arc::new(left)
    }
}

impl Disk for MemoryDisk {
    fn root(&self) -> &Path {
        Path::new("memory")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.change(|state| {
            let file = state.files.len();
            state.files.push(FileBytes::default());
            state.change_name(file, None, Some(name));
            Ok(Box::new(MemoryFile { disk: self.clone(), file }) as _)
        })
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(MemoryFile { disk: self.clone(), file: self.state().find(name)? }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change(|state| state.find(from).map(|file| state.change_name(file, Some(from), Some(to))))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.change(|state| state.find(name).map(|file| state.change_name(file, Some(name), None)))
    }

    fn sync_directory(&self) -> io::Result<()> {
        self.change(|state| {
            state.synced_names = state.names.clone();
            state.unsynced_changes.clear();
            Ok(())
        })
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let state = self.state();
        Ok(state.capacity_bytes.saturating_sub(state.used_bytes()))
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    file: usize,
}

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().files[self.file].current.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let state = self.disk.state();
        let range = offset as usize..offset as usize + buffer.len();
        buffer.copy_from_slice(state.files[self.file].current.get(range).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// On a full disk, writes as much as fits and then fails.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.disk.change(|state| {
            let free = state.capacity_bytes.saturating_sub(state.used_bytes());
            let current = Arc::make_mut(&mut state.files[self.file].current);
            let room = free.saturating_add(current.len() as u64).saturating_sub(offset);
            let fitting = &bytes[..room.min(bytes.len() as u64) as usize];
            let range = offset as usize..offset as usize + fitting.len();
            current.resize(current.len().max(range.end), 0);
            current[range.clone()].copy_from_slice(fitting);
            let contents = &mut state.files[self.file];
            let outside = |old: &Range<usize>| [old.start..old.end.min(range.start), old.start.max(range.end)..old.end];
            contents.dropped = contents.dropped.iter().flat_map(outside).filter(|rest| !rest.is_empty()).collect();
            contents.dirty.push(range);
            if fitting.len() < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }

    /// As on Linux, what a failed sync should have written can still be read, and no later sync writes it.
    fn sync(&self) -> io::Result<()> {
        let synced = self.disk.change(|state| {
            let FileBytes { current, synced, dirty, dropped } = &mut state.files[self.file];
            let old = std::mem::replace(synced, current.clone());
            for at in dropped.iter().cloned().flatten() {
                Arc::make_mut(synced)[at] = old.get(at).copied().unwrap_or(0);
            }
            dirty.clear();
            Ok(())
        });
        synced.inspect_err(|_| {
            let FileBytes { dirty, dropped, .. } = &mut self.disk.state().files[self.file];
            dropped.append(dirty);
        })
    }
}
