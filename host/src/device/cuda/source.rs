//! The text that the driver compiles for one kernel. `cargo xtask ptx` includes this file, to vet that very text.

const ENTRY: &str = ".visible .entry ";

/// One kernel of a family's PTX file, with its form written in. For sm_90 it raises the target, and switches on the
/// instructions that the kernel left in `sm_90:` comments.
pub fn kernel_source(family: &str, name: &str, paths: u32, variant: u32, for_sm90: bool) -> Option<String> {
    let (head, _) = family.split_once(ENTRY)?;
    let start = family.find(&format!("{ENTRY}{name}("))? + ENTRY.len();
    let entry = family[start..].split(ENTRY).next()?;
    let entry = entry.replace("FORM_PATHS", &paths.to_string()).replace("FORM_VARIANT", &variant.to_string());
    if !for_sm90 {
        return Some(format!("{head}{ENTRY}{entry}"));
    }
    let (_, declarations) = head.split_once(".address_size")?;
    Some(format!(".version 8.1\n.target sm_90\n.address_size{declarations}{ENTRY}{}", entry.replace("/*sm_90:", "")))
}
