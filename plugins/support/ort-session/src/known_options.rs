//! Finds the options that ONNX Runtime or a provider would ignore without a word.

use wmk_plugin_api::Finding;

/// The code of the finding for an option that had no effect.
pub const UNKNOWN_OPTION: &str = "unknown_option";

/// A key this many edits from a known one, or fewer, is taken for a slip of the keyboard.
const MAX_TYPO_EDITS: usize = 2;

/// The values that an option takes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Values {
    /// Anything, or whatever the runtime itself checks.
    Any,
    /// One of these, exactly as spelled.
    OneOf(&'static [&'static str]),
    /// A whole number from the first to the second.
    Range(u64, u64),
    /// None: the option is accepted and does nothing, for this reason.
    NoEffect(&'static str),
}

impl Values {
    /// Off or on.
    pub const SWITCH: Self = Self::OneOf(&["0", "1"]);
}

/// The options of a provider, or the configuration entries of a session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KnownOptions {
    /// Names whoever reads them, to start a sentence.
    pub owner: &'static str,
    /// Each key, and its values.
    pub keys: &'static [(&'static str, Values)],
    /// The vendor has further keys that it doesn't document, so only a near miss is reported.
    pub is_partial: bool,
}

/// Why an option has no effect.
pub(crate) enum Ignored {
    Key(Finding),
    Value(Finding),
}

/// The entries that bear on speed. Any other is known if the loaded library holds its name.
pub(crate) const SESSION_CONFIG: KnownOptions = KnownOptions {
    owner: "ONNX Runtime",
    is_partial: false,
    keys: &[
        ("ep.context_embed_mode", Values::SWITCH),
        ("ep.context_enable", Values::SWITCH),
        ("ep.context_file_path", Values::Any),
        ("ep.share_ep_contexts", Values::SWITCH),
        ("mlas.disable_kleidiai", Values::SWITCH),
        ("mlas.enable_gemm_fastmath_arm64_bfloat16", Values::SWITCH),
        ("mlas.use_lut_gemm", Values::SWITCH),
        ("optimization.disable_specified_optimizers", Values::Any),
        ("optimization.enable_cast_chain_elimination", Values::SWITCH),
        ("optimization.enable_gelu_approximation", Values::SWITCH),
        ("session.disable_aot_function_inlining", Values::SWITCH),
        ("session.disable_cpu_ep_fallback", Values::SWITCH),
        ("session.disable_double_qdq_remover", Values::SWITCH),
        ("session.disable_prepacking", Values::SWITCH),
        ("session.disable_quant_qdq", Values::SWITCH),
        ("session.dynamic_block_base", Values::Any),
        ("session.enable_quant_qdq_cleanup", Values::SWITCH),
        ("session.force_spinning_stop", Values::SWITCH),
        ("session.inter_op.allow_spinning", Values::SWITCH),
        ("session.intra_op.allow_spinning", Values::SWITCH),
        ("session.intra_op_thread_affinities", Values::Any),
        ("session.qdq_matmulnbits_accuracy_level", Values::Range(0, 4)),
        ("session.qdqisint8allowed", Values::SWITCH),
        ("session.set_denormal_as_zero", Values::SWITCH),
        ("session.use_device_allocator_for_initializers", Values::SWITCH),
        ("session.use_env_allocators", Values::SWITCH),
        ("session.x64quantprecision", Values::SWITCH),
    ],
};

impl KnownOptions {
    /// `is_in_library` says whether the loaded version names a key that isn't listed here. `neighbours` are keys that
    /// others read, which the user may have meant.
    pub(crate) fn check(
        &self,
        (key, value): (&str, &str),
        neighbours: &[&'static str],
        is_in_library: impl FnOnce(&str) -> bool,
    ) -> Option<Ignored> {
        let (owner, finding) = (self.owner, |message, advice| Finding::warning(UNKNOWN_OPTION, message, advice));
        let Some((_, values)) = self.keys.iter().find(|(known, _)| *known == key) else {
            let nearest = nearest(key, self.keys.iter().map(|(known, _)| *known).chain(neighbours.iter().copied()));
            if (self.is_partial && nearest.is_none()) || is_in_library(key) {
                return None;
            }
            let advice = match nearest {
                Some(nearest) => format!("Did you mean `{nearest}`?"),
                None => "Check its spelling in the vendor's documentation.".to_owned(),
            };
            return Some(Ignored::Key(finding(format!("{owner} has no option `{key}`, and ignores it."), advice)));
        };
        let advice = match *values {
            Values::OneOf(choices) if !choices.contains(&value) => format!("Give one of {}.", choices.join(", ")),
            Values::Range(least, most) if !value.parse().is_ok_and(|number| (least..=most).contains(&number)) => {
                format!("Give a whole number from {least} to {most}.")
            }
            Values::NoEffect(reason) => format!("Leave it out: {reason}."),
            _ => return None,
        };
        Some(Ignored::Value(finding(
            format!("{owner} has no use for `{key}={value}`, so the default applies."),
            advice,
        )))
    }
}

/// The known key that `key` is a misspelling or a part of.
pub(crate) fn nearest(key: &str, known: impl Iterator<Item = &'static str> + Clone) -> Option<&'static str> {
    let key = key.to_ascii_lowercase();
    let edits = |known: &&str| strsim::damerau_levenshtein(&key, &known.to_ascii_lowercase());
    let misspelled = known.clone().min_by_key(edits).filter(|known| edits(known) <= MAX_TYPO_EDITS);
    misspelled.or_else(|| known.filter(|known| key.contains('_') && known.contains(&key)).min_by_key(edits))
}
