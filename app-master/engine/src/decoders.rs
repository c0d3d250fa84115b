//! What a master and its executors say, on hostile input. No code that a plan names is entered.

use std::sync::Arc;

use bobbin_decoders::{decoder, postcard};
use bobbin_protocol::{Cores, Refusal};
use serde::Serialize;

use crate::ids::{BlockId, ExecutorId, NodeId, PlanId, RddId, TaskId};
use crate::wire::{
    Answer, Extent, Failure, FileName, Held, Input, Launch, Output, Parent, Plan, Question,
    Register, Report, Seat, Step, Stored, Task, ToExecutor, ToMaster,
};
use crate::{Link, Operator, Storage};

const BLOCK: BlockId = BlockId { rdd: RddId(1), partition: 2 };
const FILE: FileName = FileName { block: BLOCK, task: TaskId(3) };

fn stored() -> Stored {
    Stored { node: NodeId(4), file: FILE, ranges: vec![(5, 6)], carried: Some("block".into()) }
}

/// A frame for each.
fn frames<T: Serialize, const N: usize>(messages: [T; N]) -> Vec<Vec<u8>> {
    messages.map(|message| ::postcard::to_stdvec(&vec![message]).unwrap()).into()
}

fn orders() -> Vec<Vec<u8>> {
    let code = Operator::new(|_| Box::new(()), "args".into()).0;
    let step = Step {
        rdd: RddId(1),
        partitions: 2,
        storage: Some(Storage::Disk),
        code: Some(code.clone()),
        parents: vec![Parent::Step(0, Link::From(1)), Parent::Shuffle(RddId(0))],
    };
    let inputs = [Input::Split("split".into()), Input::Shuffle(vec![stored()])];
    let inputs = inputs.map(|input| (BLOCK, input)).into();
    let task = Task { id: TaskId(3), partition: 2, attempt: 1, inputs };
    frames([
        ToExecutor::Nodes(vec![(NodeId(4), ([127, 0, 0, 1], 10).into())]),
        ToExecutor::Plan(
            PlanId(7),
            Arc::new(Plan { steps: vec![step], depth: 1, carried_bytes: 2 }),
        ),
        ToExecutor::Launch(Launch { plan: PlanId(7), tasks: vec![task] }),
        ToExecutor::Export((ExecutorId(8), 9), BLOCK),
        ToExecutor::Answer(9, Answer::Value(code)),
    ])
}

decoder!(to_executor, orders(), postcard::<Vec<ToExecutor>>);

fn reports() -> Vec<Vec<u8>> {
    let finished = |outcome| {
        let updates = vec![(RddId(1), "update".into())];
        let reports = vec![Report { outcome, metrics: Default::default(), updates }];
        ToMaster::Finished { launch: TaskId(3), reports, blocks: vec![(BLOCK, Held::Yes)] }
    };
    frames([
        finished(Ok(Output::Shuffle(vec![Extent { partition: 2, offset: 5, len: 6 }], 7))),
        finished(Ok(Output::Carried(vec![(2, "block".into())], 7))),
        finished(Err(Failure::Fetch(FILE, "why".into()))),
        ToMaster::Ask(9, Question::Value(RddId(1))),
        ToMaster::Exported((ExecutorId(8), 9), Some(stored())),
    ])
}

decoder!(to_master, reports(), postcard::<Vec<ToMaster>>);

fn registration() -> Vec<u8> {
    let (binary, node) = ("a1".repeat(32).parse().unwrap(), "n".parse().unwrap());
    let register = Register { executor: ExecutorId(8), binary, node, cores: Cores(900) };
    ::postcard::to_stdvec(&register).unwrap()
}

decoder!(executor_registration, vec![registration()], |bytes| {
    postcard::<Register>(bytes) | postcard::<Result<Seat, Refusal>>(bytes)
});
