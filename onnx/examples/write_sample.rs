//! Writes a small convolutional model to the path given, for scripts that need one to profile.

fn main() -> std::io::Result<()> {
    let path = std::env::args_os().nth(1).ok_or_else(|| std::io::Error::other("give the path to write"))?;
    wmk_onnx::samples::conv_net().save(path)
}
