//! Tests on generated captures, and the means to sketch one.

mod activity;
mod budget;
mod costs;
mod events;
mod findings;
mod properties;
mod trains;

use wmk_plugin_api::{
    Capture, Events, Finding, Operator, Sample, Scope, ScopeKind, Span, SpanId, Subject, Timebase, Totals, Track,
    TrackId, TrackKind, validate,
};

use crate::reduce::{Options, Reduced, Trains, reduce};
use crate::report::{self, Report};

/// A capture under construction.
#[derive(Clone, Default)]
pub struct Sketch {
    pub profile: wmk_plugin_api::Profile,
    pub events: Events,
}

impl Sketch {
    pub fn with_runs(count: u32) -> Self {
        let mut sketch = Self::default();
        sketch.profile.runs.count = Some(count);
        sketch
    }

    pub fn queue(&mut self, name: &str) -> TrackId {
        self.profile.add_track(Track::new(name, TrackKind::Queue, Timebase::Device))
    }

    pub fn thread(&mut self) -> TrackId {
        self.profile.add_track(Track::new("thread", TrackKind::Thread, Timebase::Host))
    }

    /// An operator whose type is its name without the last digits.
    pub fn operator(&mut self, name: &str) -> Subject {
        self.operator_with(name, |_| ())
    }

    pub fn operator_with(&mut self, name: &str, adjust: impl FnOnce(&mut Operator)) -> Subject {
        let mut operator = Operator::new(name, name.trim_end_matches(char::is_numeric));
        adjust(&mut operator);
        self.profile.add_operator(operator)
    }

    /// An operator with one call, known only by its total.
    pub fn timed(&mut self, name: &str, time_ns: u64, adjust: impl FnOnce(&mut Operator)) -> Subject {
        self.operator_with(name, |operator| {
            operator.totals = Some(Totals::time(1, time_ns));
            adjust(operator);
        })
    }

    pub fn counted(&mut self, name: &str, cycles: u64, adjust: impl FnOnce(&mut Operator)) -> Subject {
        self.operator_with(name, |operator| {
            operator.totals = Some(Totals::cycles(1, cycles));
            adjust(operator);
        })
    }

    pub fn scope(&mut self, name: &str, kind: ScopeKind) -> Subject {
        self.profile.add_scope(Scope::new(name, kind))
    }

    /// A scope with one sample in the first run.
    pub fn stage(&mut self, name: &str, kind: ScopeKind, parent: Option<Subject>, time_ns: i64) -> Subject {
        let mut scope = Scope::new(name, kind);
        scope.parent = parent;
        let scope = self.profile.add_scope(scope);
        self.events.samples.push(Sample::time(scope, time_ns).in_run(0));
        scope
    }

    pub fn add(&mut self, mut span: Span) -> SpanId {
        span.id = SpanId(self.events.spans.len() as u32);
        self.events.spans.push(span);
        span.id
    }

    pub fn reduced(&self, options: &Options) -> Reduced {
        let capture = Capture::new(self.profile.clone(), self.events.clone());
        let fatal: Vec<_> = validate(&capture).into_iter().filter(|violation| violation.rule.is_fatal()).collect();
        assert_eq!(fatal, []);
        reduce(&capture, &Trains::default(), options)
    }

    pub fn analysed_with(&self, options: &Options) -> report::Profile {
        completed(vec![self.reduced(options).profile]).profiles.remove(0)
    }

    pub fn analysed(&self) -> report::Profile {
        self.analysed_with(&Options { window: 1000, ..Options::default() })
    }
}

pub fn completed(profiles: Vec<report::Profile>) -> Report {
    let mut report = Report { profiles, ..Report::new() };
    complete(&mut report).unwrap();
    report
}

pub fn complete(report: &mut Report) -> crate::error::Result<()> {
    crate::rebuild(report);
    crate::rank::apply_view(report)
}

pub fn codes(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| &*finding.code).collect()
}

pub fn names(profile: &report::Profile) -> Vec<&str> {
    profile.operators.iter().map(|row| &*row.name).collect()
}

pub fn time_of(profile: &report::Profile, name: &str) -> u64 {
    profile.operators.iter().find(|row| row.name == name).unwrap().time_ns.as_ref().unwrap().total
}
