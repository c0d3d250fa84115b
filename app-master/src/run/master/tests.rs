use bobbin_protocol::messages::Exit;

use super::gang::Gang;
use super::policy::{Fate, Member, Orders, Policy, Stop};
use super::waves::Waves;
use crate::limits::INTERRUPTIONS;

fn code(code: i32) -> Exit {
    Exit::Code { code, stderr: String::new() }
}

fn preempted() -> Exit {
    Exit::Stopped("it was preempted".to_owned())
}

fn end(policy: &mut impl Policy, member: &Member, exit: Exit) {
    let fate = Fate::of(&format!("rank {}", member.rank), "n".parse().ok(), &exit);
    policy.ended(member.clone(), fate);
}

fn ranks(orders: &Orders) -> Vec<u32> {
    orders.start.iter().map(|member| member.rank).collect()
}

#[track_caller]
fn error(orders: Orders) -> (u8, String) {
    let failure = orders.verdict.unwrap().unwrap_err();
    (failure.code, failure.sentence)
}

#[test]
fn only_a_window_of_ranks_waits_at_once() {
    let mut waves = Waves::new(7, 0, false, 4);
    assert_eq!(ranks(&waves.decide(0, 0)), [0, 1, 2, 3]);
    assert_eq!(waves.decide(3, 4), Orders::default());
    assert_eq!(ranks(&waves.decide(2, 4)), [4, 5]);
    assert_eq!(ranks(&waves.decide(0, 1)), [6]);
}

#[test]
fn interruptions_use_up_no_retries_and_a_retry_prefers_another_node() {
    let mut waves = Waves::new(1, 1, false, 4);
    let mut member = waves.decide(0, 0).start.remove(0);
    for exit in [preempted(), Exit::NodeLost, code(3), preempted()] {
        end(&mut waves, &member, exit);
        member = waves.decide(0, 0).start.remove(0);
    }
    assert_eq!((member.record.restarts(), &member.record.failed_on), (4, &"n".parse().ok()));
    end(&mut waves, &member, Exit::Signal { signal: 11, stderr: String::new() });
    assert_eq!(error(waves.decide(0, 0)), (139, "rank 0 was ended by signal 11".to_owned()));
}

#[test]
fn a_rank_that_is_always_interrupted_fails_in_the_end() {
    let mut waves = Waves::new(1, 0, false, 4);
    for _ in 0..=INTERRUPTIONS {
        let member = waves.decide(0, 0).start.remove(0);
        end(&mut waves, &member, preempted());
    }
    assert_eq!(error(waves.decide(0, 0)).0, 1);
}

#[test]
fn the_other_ranks_go_on_after_a_failure_and_the_first_gives_the_code() {
    let mut waves = Waves::new(3, 0, false, 4);
    let members = waves.decide(0, 0).start;
    end(&mut waves, &members[2], code(7));
    let notes = vec!["rank 2 exited with code 7".to_owned()];
    assert_eq!(waves.decide(0, 2), Orders { notes, ..Orders::default() });
    end(&mut waves, &members[0], code(1));
    end(&mut waves, &members[1], code(0));
    let sentence = "rank 2 exited with code 7; 2 of 3 ranks failed: 0, 2";
    assert_eq!(error(waves.decide(0, 0)), (7, sentence.to_owned()));
}

#[test]
fn a_program_that_cannot_start_calls_off_the_ranks_that_wait() {
    let mut waves = Waves::new(1000, 0, false, 4);
    let members = waves.decide(0, 0).start;
    end(&mut waves, &members[0], Exit::NotStarted("no such file".to_owned()));
    let orders = waves.decide(2, 3);
    assert_eq!((orders.stop, orders.start.len()), (Some(Stop::Waiting), 0));
    end(&mut waves, &members[1], code(0));
    let sentence = "rank 0 could not start: no such file; 998 of 1000 ranks were called off";
    assert_eq!(error(waves.decide(0, 0)), (127, sentence.to_owned()));
}

#[test]
fn a_gang_starts_again_only_when_all_of_it_has_ended() {
    let mut gang = Gang::new(vec![(3, true)], 1);
    let members = gang.decide(0, 0).start;
    end(&mut gang, &members[0], code(0));
    assert_eq!(gang.decide(0, 2), Orders::default());
    end(&mut gang, &members[1], code(5));
    assert_eq!(gang.decide(0, 1), Orders { stop: Some(Stop::All), ..Orders::default() });
    gang.ended(members[2].clone(), Fate::Released);
    let again = gang.decide(0, 0);
    assert_eq!(ranks(&again), [0, 1, 2]);
    assert_eq!(again.notes, ["rank 1 exited with code 5; the gang runs again (retry 1 of 1)"]);
    end(&mut gang, &again.start[2], code(6));
    assert_eq!(error(gang.decide(0, 0)).0, 6);
}

#[test]
fn a_member_that_dies_of_a_lost_peer_uses_up_no_retry() {
    let mut gang = Gang::new(vec![(2, true)], 0);
    let members = gang.decide(0, 0).start;
    end(&mut gang, &members[0], code(1));
    gang.decide(0, 1);
    end(&mut gang, &members[1], Exit::NodeLost);
    assert_eq!(gang.decide(0, 0).notes, ["rank 1 was lost with its node; the gang runs again"]);
}

#[test]
fn once_the_awaited_role_has_succeeded_the_others_ends_do_not_count() {
    let mut gang = Gang::new(vec![(1, true), (2, false)], 0);
    let members = gang.decide(0, 0).start;
    end(&mut gang, &members[0], code(0));
    assert_eq!(gang.decide(0, 2).stop, Some(Stop::All));
    end(&mut gang, &members[1], code(1));
    end(&mut gang, &members[2], Exit::NodeLost);
    assert_eq!(gang.decide(0, 0).verdict, Some(Ok(())));
}
