//! Which kernels and operators exchange data between ranks.

use self::CollectiveType::{AllGather, AllReduce, AllToAll, Barrier, Broadcast, Other, ReduceScatter, SendReceive};

/// A kind of communication between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum CollectiveType {
    AllReduce,
    AllGather,
    ReduceScatter,
    /// Includes the dispatch and combine steps of a mixture of experts.
    AllToAll,
    Broadcast,
    Barrier,
    /// Between two ranks only.
    SendReceive,
    /// A communication library's kernel whose name says no more, such as RCCL's `ncclDevKernel_Generic`.
    Other,
}

impl CollectiveType {
    /// Its name in a report, such as `allReduce`.
    pub fn name(self) -> &'static str {
        match self {
            AllReduce => "allReduce",
            AllGather => "allGather",
            ReduceScatter => "reduceScatter",
            AllToAll => "allToAll",
            Broadcast => "broadcast",
            Barrier => "barrier",
            SendReceive => "sendRecv",
            Other => "collective",
        }
    }
}

/// Parts of a name, in lower case and without underscores, that mean communication wherever they stand.
const MARKS: [(&str, CollectiveType); 17] = [
    // Also Ascend's `MatmulAllReduce`, QuickReduce's `allreduce_prototype_twoshot` and AITER's `allreduce_fusion_kernel`.
    ("allreduce", AllReduce),
    // The custom all-reduce of vLLM, SGLang and AITER: `cross_device_reduce_1stage` and `_2stage`.
    ("crossdevicereduce", AllReduce),
    ("quickreduce", AllReduce),
    ("reducescatter", ReduceScatter),
    ("allgather", AllGather),
    ("alltoall", AllToAll),
    ("all2all", AllToAll),
    // Ascend's fused operators for mixtures of experts, from CANN and vLLM Ascend.
    ("moedistributedispatch", AllToAll),
    ("moedistributecombine", AllToAll),
    ("dispatchffncombine", AllToAll),
    ("dispatchgmmcombine", AllToAll),
    ("moedispatchnormal", AllToAll),
    ("moecombinenormal", AllToAll),
    ("notifydispatch", AllToAll),
    // MoRI's `EpDispatchIntraNodeKernel` and `EpCombineInterNodeKernel`.
    ("epdispatch", AllToAll),
    ("epcombine", AllToAll),
    ("distributebarrier", Barrier),
];

/// How the kernels or namespaces of communication libraries start.
const LIBRARIES: [&str; 10] =
    ["nccl", "rccl", "msccl", "hccl", "hcom_", "oneccl", "xccl", "gloo", "nvshmem", "rocshmem"];

/// Words that mean communication only in such a library. Elsewhere a broadcast or a barrier is within one device.
const LIBRARY_MARKS: [(&str, CollectiveType); 5] = [
    ("send", SendReceive),
    ("recv", SendReceive),
    ("receive", SendReceive),
    ("broadcast", Broadcast),
    ("barrier", Barrier),
];

/// The communication that a kernel or operator of this name does, alone or fused with arithmetic.
///
/// Only the function and its namespaces count, since a template argument such as `WarpAllReduce` is within one device.
/// Don't pass a name that users choose, such as a graph node's.
///
/// ```
/// use wmk_input::kernel::{CollectiveType, collective};
///
/// assert_eq!(collective("void vllm::cross_device_reduce_2stage<half, 8>(int)"), Some(CollectiveType::AllReduce));
/// assert_eq!(collective("void at::native::reduce_kernel<512, 1>(int)"), None);
/// ```
pub fn collective(name: &str) -> Option<CollectiveType> {
    let name = super::demangled(name);
    let words = super::words(&name);
    let find = |marks: &[(&str, CollectiveType)]| {
        marks.iter().find(|(mark, _)| words.iter().any(|word| has_mark(word, mark))).map(|(_, found)| *found)
    };
    // DeepEP calls its kernels just `dispatch` and `combine`. Those in `layout` only count tokens.
    if words.contains(&"deep_ep") {
        return (!words.iter().any(|word| word.contains("layout")))
            .then(|| find(&[("barrier", Barrier)]).unwrap_or(AllToAll));
    }
    let is_library = |word: &&str| LIBRARIES.iter().any(|library| word.to_ascii_lowercase().starts_with(library));
    find(&MARKS).or_else(|| words.iter().any(is_library).then(|| find(&LIBRARY_MARKS).unwrap_or(Other)))
}

/// Whether `mark` starts one of the parts of a word in snake or camel case. `small_reduce` has no `allreduce`.
fn has_mark(word: &str, mark: &str) -> bool {
    let bytes = word.as_bytes();
    let starts_part = |at: usize| at == 0 || bytes[at].is_ascii_uppercase() || !bytes[at - 1].is_ascii_alphabetic();
    (0..bytes.len()).filter(|&at| starts_part(at)).any(|at| {
        let letters = bytes[at..].iter().filter(|&&byte| byte != b'_').map(u8::to_ascii_lowercase);
        bytes[at] != b'_' && letters.take(mark.len()).eq(mark.bytes())
    })
}
