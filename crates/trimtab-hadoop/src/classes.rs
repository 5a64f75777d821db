//! Java classes, of which a few have a stand-in here.

use trimtab::Result;

use crate::usage;

/// The stand-in for one of Hadoop's own classes, in any of its packages or in none.
pub(crate) fn choose<T: Copy>(setting: &str, class: &str, known: &[(&str, T)]) -> Result<T> {
    let class = class.trim();
    let (package, name) = class.rsplit_once('.').unwrap_or(("", class));
    let is_hadoops = package.is_empty() || package.starts_with("org.apache.hadoop.");
    if let Some((_, found)) = known.iter().find(|(known, _)| is_hadoops && *known == name) {
        return Ok(*found);
    }
    let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
    let others =
        if names.is_empty() { String::new() } else { format!("; it has {}", names.join(", ")) };
    usage(format!("{setting} names the Java class {class}, which trimtab cannot run{others}"))
}

/// Whether a command is a qualified class name. `count.R` and `Count.PY` are scripts.
pub(crate) fn is_class(command: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|char| char.is_alphanumeric() || "_$".contains(char))
    };
    command.split('.').all(is_name)
        && command.rsplit_once('.').is_some_and(|(_, name)| {
            name.starts_with(char::is_uppercase)
                && name.contains(char::is_lowercase)
                && name != "Rscript"
        })
}
