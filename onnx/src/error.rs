/// Why a file could not be read as an ONNX model, or edited. The messages leave the file's name to the caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("the file is a Git LFS pointer, not the model itself")]
    LfsPointer,
    /// The file starts like another format that is often mistaken for ONNX.
    #[error("the file is not ONNX: it looks like {0}")]
    OtherFormat(&'static str),
    #[error("the file is cut short or is not ONNX: the field at byte {offset} runs past the end")]
    Truncated { offset: u64 },
    #[error("the file is corrupt or is not ONNX: {reason} at byte {offset}")]
    Corrupt { offset: u64, reason: &'static str },
    #[error("the file holds no ONNX graph")]
    NoGraph,
    #[error("the model is past a limit: {0}")]
    Limit(&'static str),
    #[error("the edit doesn't fit the model: {0}")]
    Edit(String),
}
