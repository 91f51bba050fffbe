fn main() -> std::io::Result<()> {
    wmk_manifest::build()
}
