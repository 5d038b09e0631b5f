//! Writes each kernel family to a folder, as `NAME.TARGET.ptx`.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: dump FOLDER")?);
    std::fs::create_dir_all(&folder)?;
    for (name, module) in einfold_ptx::catalogue() {
        std::fs::write(folder.join(format!("{name}.ptx")), module.ptx)?;
    }
    Ok(())
}
