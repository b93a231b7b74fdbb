//! History begins in a folder that release 0.1.0 wrote.

use super::*;
use leveret_broker::inspect;
use leveret_broker::manage::topology;
use leveret_store::disk::{Disk, MemoryDisk};
use std::fs;

/// Each virtual host has the same contents, and is named for where they are stored.
const VHOSTS: [&str; 2] = ["checkpoint", "journal"];
const QUEUES: [(&str, u64); 5] = [("plain", 2), ("copy", 4), ("priorities", 2), ("retrying", 1), ("once", 1)];

fn stored(folder: &str) -> MemoryDisk {
    let disk = MemoryDisk::with_seed(1);
    for entry in fs::read_dir(format!("{}/../../tests/process/stored/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path())).unwrap();
        let file = disk.create(name.to_str().unwrap()).unwrap();
        file.write_at(&fs::read(path).unwrap(), 0).and(file.sync()).and(disk.sync_directory()).unwrap();
    }
    disk
}

fn held(sim: &Sim, vhost: &str, queue: &str) -> u64 {
    inspect::audit_queue(&sim.engine.broker, vhost, queue).unwrap().books.held()
}

#[test]
fn purge_of_migrated_messages_can_be_undone_wherever_the_power_fails() {
    for folder in ["0.1.0-single", "0.1.0-backup"] {
        let disk = stored(folder);
        disk.cut_power_at_every_call();
        let mut sim = Sim::new().successor(disk, DAY);
        sim.settle();
        for vhost in VHOSTS {
            assert_eq!(history_of(&sim, vhost, None).complete_since, sim.wall_us() * 1000);
            for (queue, count) in QUEUES {
                assert_eq!(sim.manage(vhost, |broker, who| topology::purge_queue(broker, who, queue)).unwrap(), count);
                sim.settle();
            }
        }
        sim.checkpoint();
        let mut rewound = Vec::new();
        for disk in sim.disk.take_survivors() {
            let mut survivor = sim.successor(disk, SECOND);
            let purged = VHOSTS.map(|vhost| try_items(&mut survivor, vhost).unwrap()).concat();
            rewound.push(rewind(&mut survivor, &purged));
            for vhost in VHOSTS {
                assert_eq!(QUEUES.map(|(queue, _)| (queue, held(&survivor, vhost, queue))), QUEUES, "{folder}");
            }
        }
        assert_eq!((rewound.first(), rewound.last()), (Some(&0), Some(&20)));
    }
}
