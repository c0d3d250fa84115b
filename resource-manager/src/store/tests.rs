//! What the store gives back after a restart, after damage, and from an earlier release.

use std::collections::BTreeMap;

use bobbin_protocol::messages::{
    AppReport, AppState, Command, MasterPlace, NodeInfo, Program, Progress, Submission,
};
use bobbin_protocol::{Cores, Memory, Resources};
use proptest::prelude::{any, proptest};
use redb::WriteTransaction;
use tempfile::TempDir;

use super::*;
use crate::cluster::{AppRecord, EndedApp, LiveApp, MasterLoss, NodeRecord};

const SIZE: Resources = Resources::new(Cores(5), Memory(6));

fn id(number: u32) -> AppId {
    AppId { epoch: 300, number }
}

fn live() -> AppRecord {
    let program = Program::Installed("sh".into());
    let submission = Submission {
        token: 7,
        name: "pi".into(),
        queue: "q".into(),
        priority: -2,
        unique: None,
        timeout: None,
        max_attempts: 3,
        command: Command { program, args: Vec::new(), env: BTreeMap::new(), files: Vec::new() },
        master: MasterPlace::Container(SIZE),
        workers: Vec::new(),
    };
    AppRecord::Live(LiveApp {
        user: "ann".into(),
        submission,
        submitted_at: 8,
        started_at: Some(9),
        attempt: 10,
        master_node: Some(node("n").info.name),
        losses: vec![MasterLoss { at: 11, node: node("n").info.name, counts: true }],
    })
}

fn ended() -> AppRecord {
    let report = AppReport {
        id: id(1),
        name: "pi".into(),
        user: "ann".into(),
        queue: "q".into(),
        client_mode: true,
        state: AppState::Killed,
        diagnostics: "why".into(),
        exit_code: None,
        submitted_at: 8,
        started_at: Some(9),
        finished_at: Some(10),
        master: None,
        containers: Vec::new(),
        allocated: Resources::default(),
        progress: Progress::default(),
    };
    AppRecord::Ended(EndedApp { token: 7, report })
}

fn node(name: &str) -> NodeRecord {
    let [address, http] = [10, 11].map(|port| ([127, 0, 0, 1], port).into());
    let (name, rack, arch) = (name.parse().unwrap(), "r".into(), "arm".into());
    let (labels, counted) = ([("k".into(), "v".into())].into(), [("gpu".into(), 2)].into());
    let (capacity, only_queues, only_for) = (SIZE, vec!["q".into()], Vec::new());
    let info = NodeInfo {
        name,
        address,
        http,
        rack,
        capacity,
        arch,
        labels,
        counted,
        only_queues,
        only_for,
    };
    NodeRecord { info, instance: 12, drain_deadline: Some(13) }
}

fn put(number: u32, record: AppRecord) -> Write {
    Write::App(id(number), Box::new(record))
}

/// A store's file, which is closed between calls.
struct Disk(TempDir);

impl Disk {
    fn with(writes: &[Write]) -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        disk.open(1).unwrap().0.commit(writes).unwrap();
        disk
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("state.redb")
    }

    fn open(&self, now: u64) -> Result<(Store, Stored)> {
        Store::open(&self.path(), now)
    }

    /// Changes the tables as another release, or damage, would.
    fn edit(&self, change: impl FnOnce(&WriteTransaction) -> Result<()>) {
        let database = Database::create(self.path()).unwrap();
        let transaction = database.begin_write().unwrap();
        change(&transaction).unwrap();
        transaction.commit().unwrap();
    }
}

#[test]
fn the_last_write_to_each_key_is_what_a_restart_finds() {
    let nodes = ["a", "b"].map(|name| Write::Node(node(name).into()));
    let disk = Disk::with(&[[put(1, live()), put(2, live())], nodes].concat());
    let gone = [Write::ForgetApp(id(2)), Write::ForgetNode(node("a").info.name)];
    let writes = [[put(1, ended()), put(3, live())], gone].concat();
    disk.open(1).unwrap().0.commit(&writes).unwrap();

    let stored = disk.open(1).unwrap().1;
    assert_eq!(stored.apps, [(id(1), Some(ended())), (id(3), Some(live()))].into());
    assert_eq!(stored.nodes.into_values().collect::<Vec<_>>(), [node("b")]);
}

#[test]
fn an_epoch_is_never_repeated_even_if_the_clock_goes_back() {
    let disk = Disk::with(&[]);
    let epochs = [500, 500, 20, 900].map(|now| disk.open(now).unwrap().1.epoch);
    assert_eq!(epochs, [500, 501, 502, 900]);
}

#[test]
fn a_damaged_record_harms_no_other() {
    let disk = Disk::with(&[put(1, live()), Write::Node(node("a").into())]);
    let whole = encode(&live()).unwrap();
    let (short, long) = (&whole[..whole.len() - 1], [&whole[..], &[0]].concat());
    let other_format = [&[RECORD_FORMAT + 1], &whole[1..]].concat();
    let huge_user = [RECORD_FORMAT, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let damaged: [&[u8]; 5] = [&[], short, &long, &other_format, &huge_user];
    disk.edit(|transaction| {
        for (number, bytes) in (2..).zip(damaged) {
            transaction.open_table(APPS)?.insert(key(id(number)), bytes)?;
        }
        let mut nodes = transaction.open_table(NODES)?;
        nodes.insert("b", short)?;
        nodes.insert("c", &*encode(&node("misfiled"))?)?;
        Ok(())
    });

    let stored = disk.open(1).unwrap().1;
    let apps: Vec<_> = stored.apps.into_values().collect();
    assert_eq!(apps, [Some(live()), None, None, None, None, None]);
    assert_eq!(stored.nodes.into_values().collect::<Vec<_>>(), [node("a")]);
}

#[test]
fn damage_anywhere_in_the_file_is_an_error_or_changes_nothing() {
    let disk = Disk::with(&(1..100).map(|number| put(number, live())).collect::<Vec<_>>());
    let apps = disk.open(1).unwrap().1.apps;
    let whole = std::fs::read(disk.path()).unwrap();
    let mut refused = 0;
    // Those in each page's header, in its table of offsets, and in its keys and values.
    let places = [0, 2, 9, 20, 130, 1001];
    for place in (0..whole.len()).filter(|place| places.contains(&(place % 4096))) {
        let mut bytes = whole.clone();
        bytes[place] ^= 0x55;
        std::fs::write(disk.path(), bytes).unwrap();
        match disk.open(1) {
            Ok((_, stored)) => assert!(stored.apps == apps, "byte {place} changed what was read"),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_store_of_a_later_format_is_refused_and_loses_nothing() {
    let disk = Disk::with(&[put(1, live())]);
    let set_format = |format| {
        disk.edit(|transaction| {
            Ok(transaction.open_table(META)?.insert("format", format).map(drop)?)
        });
    };
    set_format(STORE_FORMAT + 1);
    let error = format!("{:#}", disk.open(1).err().unwrap());
    assert!(error.contains("has format 2") && error.contains("upgrade"), "{error}");
    set_format(STORE_FORMAT);
    assert_eq!(disk.open(1).unwrap().1.apps, [(id(1), Some(live()))].into());
}

#[test]
fn the_files_size_follows_what_is_kept_and_not_what_has_passed_through() {
    let disk = Disk::with(&[]);
    let (store, _) = disk.open(1).unwrap();
    let sizes = [0..20, 20..200].map(|rounds| {
        for round in rounds {
            let numbers = |round: u32| round * 100..(round + 1) * 100;
            let old = numbers(round).map(|number| Write::ForgetApp(id(number)));
            let new = numbers(round + 1).map(|number| put(number, ended()));
            store.commit(&old.chain(new).collect::<Vec<_>>()).unwrap();
        }
        disk.path().metadata().unwrap().len()
    });
    assert!(sizes[1] <= 2 * sizes[0], "{sizes:?}");
}

/// The tables are spelt out again here, so that a change to their names or types fails.
#[test]
fn the_first_format_keeps_its_tables_and_its_bytes() {
    let live_bytes = b"\x01\x00\x03ann\x07\x02pi\x01q\x03\x00\x00\x03\x01\x02sh\x00\x00\x00\
                       \x00\x05\x06\x00\x08\x01\x09\x0a\x01\x01n\x01\x0b\x01n\x01";
    let ended_bytes = b"\x01\x01\x07\xac\x02\x01\x02pi\x03ann\x01q\x01\x04\x03why\x00\
                        \x08\x01\x09\x01\x0a\x00\x00\x00\x00\x00\x00";
    let node_bytes = b"\x01\x01n\x00\x7f\x00\x00\x01\x0a\x00\x7f\x00\x00\x01\x0b\
                       \x01r\x05\x06\x03arm\x01\x01k\x01v\x01\x03gpu\x02\x01\x01q\x00\x0c\x01\x0d";
    assert_eq!(encode(&live()).unwrap(), live_bytes);
    assert_eq!(encode(&ended()).unwrap(), ended_bytes);
    assert_eq!(encode(&node("n")).unwrap(), node_bytes);

    let disk = Disk(tempfile::tempdir().unwrap());
    disk.edit(|transaction| {
        let mut meta = transaction.open_table(TableDefinition::<&str, u64>::new("meta"))?;
        meta.insert("format", 1)?;
        meta.insert("epoch", 300)?;
        let apps = TableDefinition::<(u64, u32), &[u8]>::new("applications");
        transaction.open_table(apps)?.insert((300, 1), &ended_bytes[..])?;
        transaction.open_table(apps)?.insert((300, 2), &live_bytes[..])?;
        let nodes = TableDefinition::<&str, &[u8]>::new("nodes");
        transaction.open_table(nodes)?.insert("n", &node_bytes[..])?;
        Ok(())
    });
    let apps = [(id(1), Some(ended())), (id(2), Some(live()))].into();
    let nodes = [(node("n").info.name, node("n"))].into();
    assert_eq!(disk.open(1).unwrap().1, Stored { epoch: 301, apps, nodes });
}

proptest! {
    #[test]
    fn a_record_with_any_byte_changed_is_damaged_or_whole(
        place in any::<proptest::sample::Index>(),
        byte in any::<u8>(),
    ) {
        for record in [live(), ended()] {
            let mut bytes = encode(&record).unwrap();
            *place.get_mut(&mut bytes) = byte;
            if let Some(read) = decode::<AppRecord>(&bytes) {
                assert_eq!(decode(&encode(&read).unwrap()), Some(read));
            }
        }
    }
}
