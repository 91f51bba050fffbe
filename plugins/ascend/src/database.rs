//! The profiler's own database, `ascend_pytorch_profiler_<rank>.db` or `msprof_*.db`. Times are nanoseconds, and
//! every text is an id in `STRING_IDS`.
//!
//! ```text
//! TASK                globalTaskId, startNs, endNs, deviceId, streamId, connectionId   also waits and event records
//! COMPUTE_TASK_INFO   globalTaskId, name, opType, taskType, inputShapes, ...           which of them are operators
//! TASK_PMU_INFO       globalTaskId, name, value                                        a row for each counter
//! COMMUNICATION_OP    opName, opType, startNs, endNs, connectionId
//! CANN_API            connectionId, name, startNs, endNs, globalTid                    the call that queued a task
//! STEP_TIME           id, startNs                                                      as the host went through them
//! ```

use rustc_hash::FxHashMap;
use wmk_input::sqlite::{Database, Record};
use wmk_input::{Losses, Unit};
use wmk_plugin_api::{MAX_DURATION, Result};

use crate::counters::{self, CORE_TIMES, Counter};
use crate::steps::StepStarts;
use crate::tasks::{Launch, Tasks};

type Id = Option<i64>;

/// The rank, if the file is of one rank and knows it. Outside a distributed job it says -1.
pub fn rank(database: &Database) -> Result<Option<u32>> {
    let mut ranks = Vec::new();
    database.scan("RANK_DEVICE_MAP", &["rankId"], |row| ranks.push(row.count(0).and_then(|id| id.try_into().ok())))?;
    ranks.dedup();
    Ok(if let [rank] = ranks[..] { rank } else { None })
}

/// The start and duration, from the first two columns.
fn period(row: &Record<'_>) -> Option<(i64, i64)> {
    let (start, end) = (row.integer(0).filter(|&start| start >= 0)?, row.integer(1)?);
    Some((start, end.checked_sub(start).filter(|duration| (0..=MAX_DURATION).contains(duration))?))
}

pub fn read_tasks(database: &Database, with_details: bool) -> Result<(Tasks, Losses)> {
    let mut strings = FxHashMap::default();
    database
        .scan("STRING_IDS", &["id", "value"], |row| _ = strings.insert(row.integer(0), row.text(1).into_owned()))?;
    let string = |id: Id| strings.get(&id).map_or("", String::as_str);

    let columns = [
        "name",
        "opType",
        "taskType",
        "inputShapes",
        "inputDataTypes",
        "inputFormats",
        "outputShapes",
        "outputDataTypes",
        "outputFormats",
        "blockDim",
        "blockNum",
        "globalTaskId",
    ];
    let mut infos: FxHashMap<Id, ([Id; 9], Option<u64>)> = FxHashMap::default();
    database.scan("COMPUTE_TASK_INFO", &columns, |row| {
        infos.insert(row.integer(11), (std::array::from_fn(|at| row.integer(at)), row.count(9).or(row.count(10))));
    })?;
    let (counter_ids, counters): (Vec<Id>, Vec<Counter>) = kept_counters(database, string)?.into_iter().unzip();

    let (mut tasks, mut losses) = (Tasks::new(counters), database.losses());
    let (launches, steps) = (launches(database, string)?, step_starts(database)?);
    let add_task = |tasks: &mut Tasks, signature, (start, duration), stream, connection: Id| {
        let launch = launches.get(&connection);
        // The device can still be working on one step when the host has begun the next.
        tasks.push(signature, start, duration, stream, steps.at(launch.map_or(start, |launch| launch.start)));
        tasks.launches.extend((!launches.is_empty()).then(|| launch.cloned()));
    };
    let (mut operators, mut devices) = (FxHashMap::default(), FxHashMap::default());
    let bad_times = |table| format!("a row of `{table}` has times that are missing, reversed or out of range");
    let columns = ["startNs", "endNs", "globalTaskId", "deviceId", "streamId", "connectionId", "taskId"];
    database.scan("TASK", &columns, |row| {
        let Some((texts, blocks)) = infos.get(&row.integer(2)) else {
            // A collective's own tasks say which device it ran on, where its row doesn't.
            return devices.extend(row.integer(5).zip(row.integer(3)));
        };
        losses.read(1);
        let Some((start, duration)) = period(row) else { return losses.skip(0, || bad_times("TASK")) };
        let device = row.text(3);
        let signature =
            tasks.signature(&std::array::from_fn(|at| if at == 0 { &device } else { string(texts[at - 1]) }));
        operators.insert(row.integer(2), (signature, duration));
        add_task(&mut tasks, signature, (start, duration), row.count(4), row.integer(5));
        tasks.details.extend(with_details.then(|| [row.count(6), *blocks, None]));
    })?;
    database.scan(
        "COMMUNICATION_OP",
        &["startNs", "endNs", "opName", "opType", "deviceId", "connectionId"],
        |row| {
            losses.read(1);
            let Some((start, duration)) = period(row) else { return losses.skip(0, || bad_times("COMMUNICATION_OP")) };
            let (name, op_type) = (string(row.integer(2)), string(row.integer(3)));
            let device = row.integer(4).or_else(|| devices.get(&row.integer(5)?).copied());
            let device = device.map(|id| id.to_string()).unwrap_or_default();
            let signature = tasks.signature(&[&device, name, op_type, "COMMUNICATION", "", "", "", "", "", ""]);
            add_task(&mut tasks, signature, (start, duration), None, row.integer(5));
        },
    )?;

    let columns = ["globalTaskId", "name", "value"];
    database.scan("TASK_PMU_INFO", &columns, |row| {
        let is_core_time = CORE_TIMES.iter().any(|names| names.contains(&string(row.integer(1))));
        if let Some(core_ns) = is_core_time.then(|| row.number(2)?.nanos(Unit::Nanos)).flatten()
            && operators.get(&row.integer(0)).is_some_and(|&(_, duration)| counters::is_inflated(core_ns, duration))
        {
            operators.remove(&row.integer(0));
            tasks.implausible.tasks += 1;
        }
    })?;
    database.scan("TASK_PMU_INFO", &columns, |row| {
        let Some(counter) = counter_ids.iter().position(|id| *id == row.integer(1)) else { return };
        if let (Some(&(signature, _)), Some(value)) = (operators.get(&row.integer(0)), row.number(2)) {
            tasks.add_readings(signature, counter, &[value.millionths()]);
        }
    })?;
    Ok((tasks, losses))
}

/// The host's calls, by the `connectionId` of the tasks that they queued.
fn launches<'a>(database: &Database, string: impl Fn(Id) -> &'a str) -> Result<FxHashMap<Id, Launch>> {
    let mut launches = FxHashMap::default();
    database.scan("CANN_API", &["startNs", "endNs", "connectionId", "name", "globalTid"], |row| {
        let (Some((start, duration)), connection @ Some(_)) = (period(row), row.integer(2)) else { return };
        // The process id is in the upper half.
        let thread = row.integer(4).unwrap_or(0) as u32;
        launches.insert(connection, Launch { start, duration, thread, name: string(row.integer(3)).to_owned() });
    })?;
    Ok(launches)
}

fn step_starts(database: &Database) -> Result<StepStarts> {
    let mut steps = StepStarts::default();
    database.scan("STEP_TIME", &["startNs", "id"], |row| {
        if let (Some(start), Some(number)) = (row.integer(0), row.count(1)) {
            steps.add(start, number);
        }
    })?;
    Ok(steps)
}

/// The counters that are kept, by name, with the ids of their names.
fn kept_counters<'a>(database: &Database, string: impl Fn(Id) -> &'a str) -> Result<Vec<(Id, Counter)>> {
    let mut ids = std::collections::BTreeSet::new();
    database.scan("TASK_PMU_INFO", &["name"], |row| _ = ids.insert(row.integer(0)))?;
    let mut counters: Vec<_> = ids.into_iter().filter_map(|id| Some((id, Counter::new(string(id))?))).collect();
    counters.sort_by(|a, b| a.1.metric.name.cmp(&b.1.metric.name));
    counters.dedup_by(|a, b| a.1.metric.name == b.1.metric.name);
    Ok(counters)
}
