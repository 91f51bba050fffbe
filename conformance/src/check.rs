//! The list of checks. Their ids appear in partners' CI, so they never change.

macro_rules! checks {
    ($($name:ident $id:literal $rule:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Check {
            $($name,)*
        }

        /// Each check with its id and rule, in the order of the report.
        pub const CHECKS: &[(Check, &str, &str)] = &[$((Check::$name, $id, $rule),)*];
    };
}

checks! {
    Abi "abi" "the library loads and exports a table of ABI 1",
    Layout "layout" "the table's abi_stable layout is the host's",
    Handshake "handshake" "`describe` gives a manifest of the host's major protocol version",
    Manifest "manifest" "plugin.json says the same as `describe`",
    Declarations "declarations" "the manifest's name, formats, provider and pins are usable",
    Messages "messages" "messages and batches are well formed, and one answer ends each call",
    Samples "samples" "`samples` writes at least one capture",
    Probe "probe" "each capture is claimed, in a declared format, and no file twice",
    Import "import" "each claim is read into profiles of a declared format",
    Profile "profile" "the plugin gives a profile, and none is empty",
    IdsResolve "ids-resolve" "every id refers to something",
    ValuesInRange "values-in-range" "times are in range, and numbers are finite",
    UnitsDeclared "units-declared" "metrics are declared, and estimates name their basis",
    ChildrenWithinParents "children-within-parents" "a span lies within its parent",
    TotalsAddUp "totals-add-up" "parts cost no more than their whole",
    CostsNotZero "costs-not-zero" "the calls of a profile don't all cost zero",
    CallsSentOnce "calls-sent-once" "each call is sent once, and in one form",
    NestingDeclared "nesting-declared" "a span that runs inside another names its parent",
    SampleAnswers "sample-answers" "each sample gives the answer that the plugin states for it",
    Deterministic "deterministic" "the same input gives the same output",
    OtherFormats "other-formats" "files of other formats are declined",
    EmptyInput "empty-input" "empty and missing files give a typed error",
    CutOffInput "cut-off-input" "cut-off files give a typed error, or a profile that tells of the loss",
    GarbageInput "garbage-input" "garbage gives a typed error, and never an unsound profile",
    UnknownVerbs "unknown-verbs" "unknown and undeclared verbs answer `unsupported`",
    UnknownFields "unknown-fields" "unknown fields and a later minor version change nothing",
    WorkFolder "work-folder" "nothing is written outside the folders given",
    Environment "environment" "the worker's environment can be set, and is the same each time",
    Inspect "inspect" "a model in the vendor's format lists its inputs, and a damaged one is refused",
    CompileTargets "compile-targets" "each declared target is available, or its absence is explained",
    Compile "compile" "a model compiles for a target, with a placement; an unknown target is refused",
    CompileKeeps "compile-keeps" "a compiled model that is asked for is left in the raw folder",
    LiveDevices "live-devices" "each declared device is found, or its absence is explained",
    LiveNoFallback "live-no-fallback" "a device that isn't there is refused",
    LiveSession "live-session" "a model runs on the device asked for, and gives its output",
    LiveClock "live-clock" "the time stated for a run agrees with the host's clock",
    LiveRuns "live-runs" "the profile of a live run has the right number of runs",
    LiveOperators "live-operators" "the profile of a live run has the model's operators",
    LiveTotals "live-totals" "the operators' times add up to about the run's",
    LiveUnoptimized "live-unoptimized" "an unoptimized run shows every node with its shape",
    LiveCompileCache "live-compile-cache" "a cached model is reused, gives the same output, and can be profiled",
    LiveRunTensors "live-run-tensors" "each run takes the inputs given to it, and writes its outputs",
    LiveVaryingShapes "live-varying-shapes" "one session runs inputs of different shapes",
    LiveSharedBuffers "live-shared-buffers" "an output that shares an input's buffer is written in place",
    LiveDeviceTensors "live-device-tensors" "a run with its tensors on the device is timed, and spoils no output",
    LiveOtherProviders "live-other-providers" "another provider that isn't there is refused",
    Sensors "sensors" "each declared sensor has a name, a unit and one source that a host can read",
}
