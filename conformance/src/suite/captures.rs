//! Whether sound captures give sound profiles, the same each time.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use wmk_plugin_api::{Claim, Imported, Manifest, Request, Rule, Samples, SamplesWritten};

use super::answers;
use crate::Answer;
use crate::bench::{Bench, Verdict, encode, files_under, require};
use crate::check::Check;

const RULES: [(Rule, Check); 6] = [
    (Rule::NotEmpty, Check::Profile),
    (Rule::IdsResolve, Check::IdsResolve),
    (Rule::ValuesInRange, Check::ValuesInRange),
    (Rule::UnitsDeclared, Check::UnitsDeclared),
    (Rule::ChildrenWithinParents, Check::ChildrenWithinParents),
    (Rule::TotalsAddUp, Check::TotalsAddUp),
];

/// A claim that the plugin has read.
pub struct Read {
    /// The file or folder that the claim came from.
    pub capture: PathBuf,
    pub claim: Claim,
    pub answer: Answer,
}

pub fn check(bench: &mut Bench, manifest: &Manifest, given: &[PathBuf]) -> io::Result<Vec<Read>> {
    let (samples, stated) = samples(bench, !given.is_empty())?;
    let mut captures = samples.clone();
    for path in given {
        captures.push(copy(path, &bench.folder("capture")?)?);
    }
    let mut all = Vec::new();
    for capture in captures {
        let files = files_under(&capture);
        let claims = claims(bench, manifest, &files).map_err(about(&capture));
        let Some(claims) = bench.record(Check::Probe, claims) else { continue };
        let again = bench.probe(&files).and_then(|again| same(&claims, &again.claims));
        bench.record(Check::Deterministic, again.map_err(about(&capture)));
        for claim in claims {
            let answer = bench.import(&claim.files, Some(&claim.format));
            let answer = answer.and_then(|answer| profiles(bench, manifest, answer, &capture));
            let Some(answer) = bench.record(Check::Import, answer.map_err(about(&capture))) else { continue };
            let again = bench.import(&claim.files, Some(&claim.format)).and_then(|again| same(&answer, &again));
            bench.record(Check::Deterministic, again.map_err(about(&capture)));
            let verdict = without_attributes(bench, &claim, &answer);
            bench.record(Check::Import, verdict.map_err(about(&capture)));
            all.push(Read { capture: capture.clone(), claim, answer });
        }
    }
    answers::check(bench, &samples, &stated.answers, &all);
    Ok(all)
}

/// The host asks for attributes only when it writes a timeline.
fn without_attributes(bench: &mut Bench, claim: &Claim, with_attributes: &Answer) -> Verdict {
    // Output that changes by itself says nothing about the field.
    if bench.has_failed(Check::Deterministic) {
        return Ok(());
    }
    let mut import = bench.import_request(&claim.files, Some(&claim.format));
    import.attributes = false;
    let costs = |answer: &Answer| answer.profiles.iter().map(|seen| seen.costs.clone()).collect::<Vec<_>>();
    let verdict = bench.call(encode(Request::Import(import)), &[]).and_then(|answer| {
        answer.reply::<Imported>()?;
        same(&costs(with_attributes), &costs(&answer))
    });
    verdict.map_err(|detail| format!("with `attributes` false: {detail}"))
}

pub fn about(capture: &Path) -> impl Fn(String) -> String {
    move |detail| format!("{}: {detail}", capture.file_name().unwrap_or_default().display())
}

fn samples(bench: &mut Bench, has_others: bool) -> io::Result<(Vec<PathBuf>, SamplesWritten)> {
    let dir = bench.folder("samples")?;
    let mut request = Samples::default();
    request.dir = dir.clone();
    let reply =
        bench.call(encode(Request::Samples(request)), &[&dir]).and_then(|answer| answer.reply::<SamplesWritten>());
    let stated = reply.clone().unwrap_or_default();
    let mut captures = dir.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    captures.sort();
    if reply.is_ok() && captures.is_empty() && has_others {
        bench.skip_one(Check::Samples, "the plugin has none, so only --capture was read");
    } else {
        let none = || "none was written; add some, or give --capture".to_owned();
        bench.record(Check::Samples, reply.and_then(|_| require(!captures.is_empty(), none)));
    }
    Ok((captures, stated))
}

/// A faulty plugin must not be able to harm the user's only copy.
fn copy(capture: &Path, folder: &Path) -> io::Result<PathBuf> {
    let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", capture.display()));
    let root = folder.join(capture.canonicalize().map_err(named)?.file_name().unwrap_or("capture".as_ref()));
    for file in files_under(capture) {
        let copy = relocate(&file, capture, &root);
        std::fs::create_dir_all(copy.parent().unwrap_or(folder))?;
        std::fs::copy(&file, copy).map_err(named)?;
    }
    Ok(root)
}

/// Where `file`, which is at or under `from`, is when that is moved to `to`.
pub fn relocate(file: &Path, from: &Path, to: &Path) -> PathBuf {
    let mut path = to.to_owned();
    path.extend(file.strip_prefix(from).unwrap_or(Path::new("")));
    path
}

pub fn claims(bench: &mut Bench, manifest: &Manifest, files: &[PathBuf]) -> Verdict<Vec<Claim>> {
    let claims = bench.probe(files)?.claims;
    require(!claims.is_empty(), || "no file was claimed".to_owned())?;
    let mut unclaimed: BTreeSet<_> = files.iter().collect();
    for claim in &claims {
        declared(manifest, &claim.format)?;
        require(!claim.files.is_empty(), || "a claim has no files".to_owned())?;
        for file in &claim.files {
            require(unclaimed.remove(file), || format!("{} is claimed twice, or wasn't offered", file.display()))?;
        }
    }
    Ok(claims)
}

fn declared(manifest: &Manifest, id: &str) -> Verdict {
    require(manifest.formats.iter().any(|format| format.id == id), || format!("the format `{id}` is not declared"))
}

/// Records the schema's invariants for every profile of a successful import.
pub fn profiles(bench: &mut Bench, manifest: &Manifest, answer: Answer, capture: &Path) -> Verdict<Answer> {
    answer.reply::<Imported>()?;
    require(!answer.profiles.is_empty(), || "the import succeeded with no profile".to_owned())?;
    for seen in &answer.profiles {
        let broken = |rule| seen.violations.iter().find(|violation| violation.rule == rule);
        for (rule, check) in RULES {
            // Totals can't be summed over ids that don't resolve.
            if rule != Rule::TotalsAddUp || broken(Rule::IdsResolve).is_none() {
                let detail = broken(rule).map(|found| format!("{} ({} in all)", found.detail, found.count));
                bench.record(check, detail.map(about(capture)).map_or(Ok(()), Err));
            }
        }
        if let Some(faults) = &seen.record_faults {
            for (check, fault) in [
                (Check::CostsNotZero, &faults.zero_costs),
                (Check::CallsSentOnce, &faults.repeated_calls),
                (Check::NestingDeclared, &faults.missing_parents),
            ] {
                bench.record(check, fault.clone().map(about(capture)).map_or(Ok(()), Err));
            }
        }
        declared(manifest, &seen.profile.format)?;
    }
    if answer.profiles.windows(2).any(|pair| pair[0] == pair[1]) {
        bench.record::<()>(Check::CallsSentOnce, Err(about(capture)("a whole profile is sent twice".to_owned())));
    }
    Ok(answer)
}

pub fn same<T: Serialize + PartialEq>(first: &T, second: &T) -> Verdict {
    require(first == second, || format!("in two calls, {}", difference(first, second).unwrap_or_default()))
}

/// The first place where two values differ, and what each has there.
pub fn difference<T: Serialize>(first: &T, second: &T) -> Option<String> {
    fn search(a: &Value, b: &Value, path: &str) -> Option<String> {
        match (a, b) {
            _ if a == b => None,
            (Value::Object(left), Value::Object(right)) => {
                left.keys().chain(right.keys()).find_map(|key| search(&a[key], &b[key], &format!("{path}/{key}")))
            }
            (Value::Array(left), Value::Array(right)) => (0..left.len().max(right.len()))
                .find_map(|index| search(&a[index], &b[index], &format!("{path}/{index}"))),
            _ => Some(format!("{path} is {:.200} and {:.200}", a.to_string(), b.to_string())),
        }
    }
    search(&serde_json::to_value(first).ok()?, &serde_json::to_value(second).ok()?, "")
}
