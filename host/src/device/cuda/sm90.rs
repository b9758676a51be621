//! The sm_90 form of a PTX file. `cargo xtask ptx` includes this file, to vet the very text that gets loaded.

/// Raises the target and switches on the instructions that kernels left in `sm_90:` comments.
pub fn retarget(ptx: &str) -> String {
    let body = ptx.split_once(".address_size").map_or(ptx, |(_, body)| body);
    format!(".version 8.1\n.target sm_90\n.address_size{}", body.replace("/*sm_90:", ""))
}
