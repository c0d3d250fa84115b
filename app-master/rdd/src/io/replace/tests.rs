//! Saves to a folder in memory that are killed, or overtaken by another, at every step.

use std::sync::{Condvar, Mutex, MutexGuard};

use super::*;
use crate::Folder;

#[derive(Default)]
struct State {
    /// Each holds the token of its save.
    files: BTreeMap<String, String>,
    stopped: BTreeSet<String>,
    /// From last to first: which save runs, and for how many steps. One with no turn left is killed.
    turns: Vec<(&'static str, usize)>,
}

#[derive(Default)]
struct World {
    state: Mutex<State>,
    turned: Condvar,
    is_s3: bool,
}

#[derive(Clone, Copy)]
struct Save {
    token: &'static str,
    names: &'static [&'static str],
    overwrite: bool,
}

const ALL: usize = usize::MAX;

fn overwrite(token: &'static str, names: &'static [&'static str]) -> Save {
    Save { token, names, overwrite: true }
}

struct View<'a>(&'a World, &'static str);

impl View<'_> {
    fn step(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.state.lock().unwrap();
        loop {
            let is_killed = state.turns.iter().all(|turn| turn.0 != self.1);
            match state.turns.last_mut() {
                Some((_, 0)) => {
                    state.turns.pop();
                    self.0.turned.notify_all();
                }
                Some((token, steps)) if *token == self.1 => {
                    *steps -= 1;
                    return Ok(state);
                }
                _ if is_killed => return Err(ErrorKind::Interrupted.into()),
                _ => state = self.0.turned.wait(state).unwrap(),
            }
        }
    }

    fn set(&self, name: &str, text: Option<&str>, even_if_stopped: bool) -> io::Result<()> {
        let mut state = self.step()?;
        match text {
            _ if !even_if_stopped && state.stopped.contains(self.1) => {
                return Err(ErrorKind::NotFound.into());
            }
            Some(text) => state.files.insert(name.to_owned(), text.to_owned()),
            None => state.files.remove(name),
        };
        Ok(())
    }
}

impl Shelf for View<'_> {
    fn names(&self) -> io::Result<Vec<String>> {
        Ok(self.step()?.files.keys().cloned().collect())
    }

    fn read_mark(&self, name: &str) -> io::Result<Vec<u8>> {
        let text = self.0.state.lock().unwrap().files.get(name).cloned();
        Ok(text.ok_or(ErrorKind::NotFound)?.into())
    }

    fn write_marks(&self, names: &[String], text: &str) -> io::Result<()> {
        names.iter().try_for_each(|name| self.set(name, Some(text), true))
    }

    fn place(&self, written: &[Written]) -> io::Result<()> {
        written.iter().try_for_each(|file| self.set(&file.name, Some(self.1), false))
    }

    fn remove(&self, names: &[String]) -> io::Result<()> {
        names.iter().try_for_each(|name| self.set(name, None, true))
    }

    fn discard(&self, names: &[String]) -> io::Result<()> {
        names.iter().try_for_each(|name| self.set(name, None, self.0.is_s3))
    }

    fn discards_when_stopped(&self) -> bool {
        self.0.is_s3
    }

    fn stop(&self, token: &str) -> io::Result<()> {
        self.step()?.stopped.insert(token.to_owned());
        Ok(())
    }

    fn is_stopped(&self, written: &[Written]) -> io::Result<bool> {
        Ok(self.step()?.stopped.contains(self.1) && !written.is_empty())
    }
}

impl World {
    fn new(is_s3: bool, old: Save) -> Self {
        let world = Self { is_s3, ..Self::default() };
        if !old.names.is_empty() {
            world.alone(old, ALL).unwrap();
        }
        world
    }

    fn save(&self, save: Save) -> io::Result<Option<String>> {
        let mut folder = Folder::new("out");
        folder.overwrite = save.overwrite;
        if save.names.iter().any(|name| name.contains('/')) {
            folder = folder.partition_by("k");
        }
        let file = |name: &&str| Written { name: (*name).into(), id: "".into(), receipt: vec![] };
        let written = Vec::from_iter(save.names.iter().map(file));
        let outcome =
            replace(&View(self, save.token), &Claim::new(&folder, None), save.token, &written);
        self.state.lock().unwrap().turns.retain(|turn| turn.0 != save.token);
        self.turned.notify_all();
        outcome
    }

    fn alone(&self, save: Save, steps: usize) -> io::Result<Option<String>> {
        self.state.lock().unwrap().turns = vec![(save.token, steps)];
        self.save(save)
    }

    fn has_success(&self) -> bool {
        self.state.lock().unwrap().files.contains_key(SUCCESS)
    }

    /// The tokens in the files whose names begin so, unless a reader refuses them.
    fn read(&self, prefix: &str) -> Option<String> {
        let all = &self.state.lock().unwrap().files;
        let files = all.iter().filter(|(name, _)| name.starts_with(prefix) && *name != SUCCESS);
        files.map(|(name, text)| owner(name).is_none().then_some(&**text)).collect()
    }
}

#[test]
fn wherever_the_driver_is_killed_a_read_is_old_new_or_refused_and_a_rerun_mends_it() {
    let (old, new) = (&["k=1/a", "k=1/b", "k=2/a"], &["k=1/a", "k=1/c", "k=3/a"]);
    for steps in 0.. {
        let world = World::new(true, overwrite("o", old));
        let finished = world.alone(overwrite("n", new), steps).is_ok();
        assert!(matches!(world.read("").as_deref(), None | Some("ooo" | "nnon")));
        assert!(matches!(world.read("k=1").as_deref(), None | Some("oo" | "nn")));
        assert_eq!(world.read("k=2").unwrap(), "o");

        // A save of another partition does not pass the damage off as finished.
        let damaged = world.read("").is_none();
        assert_eq!(world.alone(overwrite("x", &["k=4/a"]), ALL).unwrap().is_some(), damaged);
        assert_eq!(world.has_success(), !damaged);

        assert_eq!(world.alone(overwrite("r", new), ALL).unwrap(), None);
        assert_eq!((world.read("").unwrap(), world.has_success()), ("rrorx".into(), true));
        if finished {
            return assert!(steps > new.len());
        }
    }
}

/// `a` takes some steps and `b` some more. Then `a` ends, and `b` ends or has been killed. Before
/// all that, `b` may have had its first look. In each case `judge` is told which of them succeeded,
/// and whether `b` was spared.
fn race(is_s3: bool, [old, a, b]: [Save; 3], judge: impl Fn(&World, [bool; 2], bool)) {
    const STEPS: usize = 20;
    assert!([a, b].iter().all(|save| World::new(is_s3, old).alone(*save, STEPS).is_ok()));
    for case in 0..STEPS * STEPS * 4 {
        let (first, second) = (case / 4 / STEPS, case / 4 % STEPS);
        let (lead, spared) = (case / 2 % 2, case % 2 == 0);
        let world = World::new(is_s3, old);
        let rest = if spared { ALL } else { 0 };
        world.state.lock().unwrap().turns = vec![
            (b.token, rest),
            (a.token, ALL),
            (b.token, second),
            (a.token, first),
            (b.token, lead),
        ];
        let outcomes = std::thread::scope(|scope| {
            let other = scope.spawn(|| world.save(b));
            [world.save(a), other.join().unwrap()]
        });
        for cause in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
            let is_clear =
                ["same time", "it exists", "two layouts"].map(|it| cause.to_string().contains(it));
            assert!(is_clear.contains(&true) || cause.kind() == ErrorKind::Interrupted, "{cause}");
        }
        judge(&world, outcomes.map(|outcome| outcome.is_ok()), spared);
        if spared && world.read("").is_none_or(|all| !all.is_empty()) {
            assert_eq!(world.has_success(), world.read("").is_some(), "{lead} {first} {second}");
        }
    }
}

/// It is refused, or is all of a save that has not failed.
#[track_caller]
fn assert_unmixed(read: Option<String>, [old, a, b]: [&str; 3], ok: [bool; 2], spared: bool) {
    let Some(read) = read else { return };
    let whole =
        read == old && ok == [false; 2] || read == a && ok[0] || read == b && (ok[1] || !spared);
    assert!(whole, "{read:?} after {ok:?}");
}

#[test]
fn saves_to_different_partitions_both_succeed_and_neither_vouches_for_the_other() {
    let old = overwrite("o", &["k=1/a", "k=1/b", "k=2/a", "k=2/b"]);
    let saves = [old, overwrite("a", &["k=1/a"]), overwrite("b", &["k=2/a", "k=2/c"])];
    race(false, saves, |world, ok, spared| {
        assert!(ok[0] && (ok[1] || !spared));
        assert_eq!(world.read("k=1").unwrap(), "a");
        assert!(world.read("k=2").is_some_and(|it| it == "bb") || !spared);
        let files = &world.state.lock().unwrap().files;
        let data = files.iter().filter(|it| it.0.starts_with("k=2") && is_data(it.0));
        let data: String = data.map(|it| &**it.1).collect();
        assert!(!files.contains_key(SUCCESS) || data == "oo" || data == "bb", "{files:?}");
    });
}

#[test]
fn saves_to_the_same_partitions_leave_no_unmarked_mix_and_reruns_mend_them() {
    let old = overwrite("o", &["k=1/a", "k=2/a", "k=2/b", "k=2/c"]);
    let (a, b) = (overwrite("a", &["k=1/a", "k=2/a"]), overwrite("b", &["k=2/b", "k=2/c"]));
    for is_s3 in [false, true] {
        race(is_s3, [old, a, b], |world, ok, spared| {
            let k2 = world.read("k=2");
            // On S3 a killed save's last request may have been to discard the other's file.
            if spared || !is_s3 {
                assert_unmixed(k2, ["ooo", "a", "bb"], ok, spared);
            }
            if world.read("").is_none() {
                world.alone(Save { token: "r", ..a }, ALL).unwrap();
                assert_eq!((world.read("").unwrap(), world.has_success()), ("rr".into(), true));
            }
        });
    }
}

#[test]
fn saves_to_the_same_whole_folder_leave_no_unmarked_mix() {
    let (old, b) = (overwrite("o", &["p0", "p1", "p2"]), overwrite("b", &["p0", "p1", "p2", "p3"]));
    for (names, all) in [(&["p0", "p1"][..], "aa"), (&[], "")] {
        race(true, [old, overwrite("a", names), b], |world, ok, spared| {
            assert_unmixed(world.read(""), ["ooo", all, "bbbb"], ok, spared);
        });
    }
}

#[test]
fn of_two_saves_to_a_new_folder_at_most_one_succeeds() {
    let new = |token, names| Save { token, names, overwrite: false };
    for (a, b) in [(&["p0", "p1"][..], &["p0"][..]), (&["k=1/a", "k=2/a"], &["k=3/a"])] {
        race(true, [new("o", &[]), new("a", a), new("b", b)], |world, ok, spared| {
            assert_ne!(ok, [true; 2]);
            assert!(world.read("").is_some() || !spared);
            assert_unmixed(world.read(""), ["", "aa", "b"], ok, spared);
        });
    }
}
