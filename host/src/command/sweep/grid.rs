//! The combinations of a sweep. Each is a request, and has a command line that the user is given to reproduce it.

use std::collections::BTreeMap;

use clap::CommandFactory;
use clap::parser::ValueSource;
use wmk_analysis::error::{Error, Result};

use crate::command::cli::Cli;
use crate::machine::remote::shown_host;
use crate::run::Request;

/// More than this takes hours, and is better split into sweeps of its own.
const MOST_SETTINGS: usize = 100;
/// The flags that concern the sweep itself, and not its settings.
const OWN_FLAGS: [&str; 9] = ["vary", "rounds", "rank-by", "target", "format", "output", "html", "tag", "verbose"];
/// The keys that stand for a flag of their own. Any other is a dimension or a provider option.
const FLAGS: [(&str, &str); 7] = [
    ("on", "--on"),
    ("batch", "--batch-size"),
    ("ep", "--ep"),
    ("precision", "--precision"),
    ("context", "--context"),
    ("prompt-tokens", "--prompt-tokens"),
    ("target", "--target"),
];

/// One `--vary`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

pub fn parse_axis(text: &str) -> Result<Axis, String> {
    let (key, values) = text.split_once('=').unwrap_or((text, ""));
    let values: Vec<String> = values.split(',').map(|value| value.trim().to_owned()).collect();
    match key.trim() {
        key if key.is_empty() || values.iter().any(String::is_empty) => {
            Err("give a key and its values, such as batch=1,2,4".to_owned())
        }
        key => Ok(Axis { key: key.to_owned(), values }),
    }
}

pub struct Grid {
    pub axes: Vec<Axis>,
    /// The flags that every setting has, each with its value if it takes one.
    shared: Vec<(String, Option<String>)>,
    /// The model's dynamic dimensions.
    pub dimensions: Vec<String>,
}

impl Grid {
    /// Refuses a grid that is absurd, or that contradicts the other flags.
    pub fn new(axes: Vec<Axis>) -> Result<Self> {
        let count = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.values.len()));
        if count > MOST_SETTINGS {
            let error = Error::usage(format!(
                "these values make {count} combinations, and a sweep takes at most {MOST_SETTINGS}"
            ));
            return Err(error.advise("vary fewer keys at a time, and carry the best values into the next sweep"));
        }
        let grid = Self { axes, shared: shared_flags(), dimensions: Vec::new() };
        if grid.varies("ep") && grid.varies("target") {
            return Err(Error::usage("a sweep for --target runs on no provider, so `ep` can't be varied"));
        }
        for (index, Axis { key, .. }) in grid.axes.iter().enumerate() {
            if grid.axes[..index].iter().any(|earlier| earlier.key == *key) {
                return Err(
                    Error::usage(format!("`{key}` is varied twice")).advise("give all its values in one --vary")
                );
            }
            let is_same = |(flag, value): &&(String, Option<String>)| match FLAGS.iter().find(|(name, _)| name == key) {
                Some((_, own)) => flag == own,
                None => {
                    value.as_ref().is_some_and(|it| it.starts_with(&format!("{key}=")))
                        && ["--dim", "--ep-options"].contains(&&**flag)
                }
            };
            if let Some((flag, _)) = grid.shared.iter().find(is_same) {
                return Err(Error::usage(format!("`{key}` is varied, and also set by {flag}"))
                    .advise("leave one of the two out"));
            }
        }
        Ok(grid)
    }

    pub fn varies(&self, key: &str) -> bool {
        self.axes.iter().any(|axis| axis.key == key)
    }

    /// Every combination. The last key changes fastest.
    pub fn combinations(&self) -> Vec<BTreeMap<String, String>> {
        self.axes.iter().fold(vec![BTreeMap::new()], |partial, axis| {
            let extended = |values: &BTreeMap<_, _>, value: &String| {
                values.clone().into_iter().chain([(axis.key.clone(), value.clone())]).collect()
            };
            partial.iter().flat_map(|values| axis.values.iter().map(move |value| extended(values, value))).collect()
        })
    }

    /// `shared` with these values.
    pub fn request(&self, shared: &Request, values: &BTreeMap<String, String>) -> Result<Request> {
        let mut request = shared.clone();
        for (key, value) in values {
            let invalid = |why: &str| Error::usage(format!("--vary {key}={value}: {why}"));
            let number = || value.parse::<u64>().map_err(|_| invalid("give a whole number"));
            let length = || Some(number()?).filter(|&it| it > 0).ok_or_else(|| invalid("give a number above 0"));
            let lengths = request.inputs.llm.as_mut().ok_or_else(|| invalid("that needs --llm"));
            match &**key {
                "batch" => request.inputs.batch_size = Some(number()?),
                "ep" => request.places.providers = vec![value.clone()],
                "on" => request.places.hosts = vec![value.clone()],
                "target" => request.places.chips = Some(vec![value.clone()]),
                "precision" => request.source.precision = value.parse().map_err(Error::usage)?,
                "context" => lengths?.context = Some(length()?),
                "prompt-tokens" => lengths?.prompt_tokens = Some(length()?),
                _ if self.dimensions.contains(key) => request.inputs.dims.push((key.clone(), number()?)),
                _ => request.places.options.push(format!("{key}={value}")),
            }
        }
        Ok(request)
    }

    /// The words of the command that runs these values alone.
    pub fn command(&self, values: &BTreeMap<String, String>) -> Vec<String> {
        let varied =
            values.iter().filter(|(key, value)| !(*key == "precision" && ["fp32", "original"].contains(&&***value)));
        let varied = varied.map(|(key, value)| match FLAGS.iter().find(|(name, _)| name == key) {
            Some((_, flag)) => ((*flag).to_owned(), Some(value.clone())),
            None => (
                if self.dimensions.contains(key) { "--dim" } else { "--ep-options" }.to_owned(),
                Some(format!("{key}={value}")),
            ),
        });
        let words = self.shared.iter().cloned().chain(varied).flat_map(|(flag, value)| match value {
            Some(value) if value.starts_with('-') => vec![format!("{flag}={value}")],
            _ => [flag].into_iter().chain(value).collect(),
        });
        ["wmk", if self.varies("target") { "check" } else { "perf" }]
            .map(str::to_owned)
            .into_iter()
            .chain(words)
            .collect()
    }
}

/// A setting's values as its result holds them.
pub fn without_user(mut values: BTreeMap<String, String>) -> BTreeMap<String, String> {
    values.entry("on".to_owned()).and_modify(|host| *host = shown_host(host));
    values
}

/// The flags of this very command that its settings inherit.
fn shared_flags() -> Vec<(String, Option<String>)> {
    let mut command = Cli::command();
    command.build();
    let matches = command.clone().get_matches();
    let Some((sweep, given)) = command.find_subcommand("sweep").zip(matches.subcommand_matches("sweep")) else {
        return Vec::new();
    };
    let mut flags = Vec::new();
    for argument in sweep.get_arguments() {
        let (id, long) = (argument.get_id().as_str(), argument.get_long().unwrap_or_default());
        if OWN_FLAGS.contains(&long)
            || !given.try_contains_id(id).unwrap_or(false)
            || given.value_source(id) != Some(ValueSource::CommandLine)
        {
            continue;
        }
        let flag = argument.get_short().map_or_else(|| format!("--{long}"), |short| format!("-{short}"));
        let value =
            |raw: &std::ffi::OsStr| argument.get_action().takes_values().then(|| raw.to_string_lossy().into_owned());
        let values: Vec<_> = given.get_raw(id).into_iter().flatten().map(value).collect();
        match (long, &values[..]) {
            ("on", [Some(host)]) => flags.push((flag, Some(shown_host(host)))),
            // Several hosts are an axis.
            ("on", _) => {}
            _ => flags.extend(values.into_iter().map(|value| (flag.clone(), value))),
        }
    }
    flags
}
