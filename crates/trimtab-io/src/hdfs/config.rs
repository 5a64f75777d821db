//! Hadoop's configuration files.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use roxmltree::{Document, Node, ParsingOptions};
use rustix::fs::Mode;

use super::cluster::{invalid, umask};

const FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];
/// Hadoop's own bound on substitutions. It serves for includes too.
const MOST_STEPS: usize = 20;
pub(super) const UMASK: &str = "fs.permissions.umask-mode";

static OVERRIDES: OnceLock<HashMap<String, String>> = OnceLock::new();

#[derive(Default)]
pub(super) struct Config {
    /// For messages.
    pub folder: PathBuf,
    values: HashMap<String, String>,
    finals: HashSet<String>,
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A property of Hadoop's configuration.
pub fn setting(name: &str) -> io::Result<Option<String>> {
    Ok(Config::load()?.get(name))
}

/// Lays a command line's properties over the configuration, once in a process. A umask among them
/// also narrows that of the process, and so holds for local files.
pub fn override_settings<'a>(given: impl Iterator<Item = (&'a str, &'a str)>) -> io::Result<()> {
    let mut given: HashMap<String, String> =
        given.map(|(name, value)| (name.into(), value.into())).collect();
    // The configured web address belongs to the configured namenode, and not to another.
    if !["http", "https"]
        .iter()
        .any(|web| given.contains_key(&format!("dfs.namenode.{web}-address")))
    {
        given.remove("fs.defaultFS");
    }
    if let Some(text) = given.get(UMASK) {
        let mask =
            umask(text.trim()).ok_or_else(|| invalid(format!("{UMASK} cannot be {text:?}")))?;
        let mask = Mode::from_raw_mode(mask);
        rustix::process::umask(rustix::process::umask(mask) | mask);
    }
    match *OVERRIDES.get_or_init(|| given.clone()) == given {
        true => Ok(()),
        false => Err(invalid("this process has already been given other properties")),
    }
}

/// The properties in one file of Hadoop's kind, as they are written.
pub fn properties_in(file: &Path) -> io::Result<HashMap<String, String>> {
    let mut config = Config::default();
    config.add_file(file, 0).map(|()| config.values)
}

impl Config {
    /// From where Hadoop's own commands look.
    pub fn load() -> io::Result<Config> {
        let home = || Some(Path::new(&variable("HADOOP_HOME")?).join("etc/hadoop"));
        let folder = variable("HADOOP_CONF_DIR").map(PathBuf::from).or_else(home);
        let mut config = Config::read(folder.unwrap_or_else(|| "/etc/hadoop/conf".into()))?;
        config.values.extend(OVERRIDES.get().cloned().unwrap_or_default());
        Ok(config)
    }

    pub fn read(folder: PathBuf) -> io::Result<Config> {
        let mut config = Config { folder: folder.clone(), ..Config::default() };
        for file in FILES.map(|name| folder.join(name)).iter().filter(|file| file.exists()) {
            config.add_file(file, 0)?;
        }
        Ok(config)
    }

    fn add_file(&mut self, file: &Path, depth: usize) -> io::Result<()> {
        let unreadable = |why: &dyn std::fmt::Display| {
            io::Error::new(ErrorKind::InvalidData, format!("{}: {why}", file.display()))
        };
        if depth > MOST_STEPS {
            return Err(unreadable(&"it includes itself"));
        }
        let bytes = std::fs::read(file).map_err(|why| unreadable(&why))?;
        let text = String::from_utf8_lossy(&bytes);
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let xml = Document::parse_with_options(&text, options).map_err(|why| unreadable(&why))?;
        self.add(xml.root(), file, depth)
    }

    fn add(&mut self, parent: Node, file: &Path, depth: usize) -> io::Result<()> {
        for node in parent.children().filter(Node::is_element) {
            let child = |name| node.children().find(|child| child.tag_name().name() == name);
            let field = |name| match child(name) {
                Some(child) => {
                    let texts = child.children().filter(Node::is_text);
                    Some(texts.filter_map(|text| text.text()).collect::<String>())
                }
                None => node.attribute(name).map(String::from),
            };
            match node.tag_name().name() {
                "configuration" => self.add(node, file, depth)?,
                "include" => {
                    let href = node.attribute("href").unwrap_or_default();
                    let included = file.with_file_name(href.trim_start_matches("file:"));
                    match child("fallback").filter(|_| !included.exists()) {
                        Some(fallback) => self.add(fallback, file, depth)?,
                        None => self.add_file(&included, depth + 1)?,
                    }
                }
                "property" => {
                    let name = field("name").unwrap_or_default().trim().to_owned();
                    let name = if name == "fs.default.name" { "fs.defaultFS".into() } else { name };
                    let value = field("value").filter(|value| !value.is_empty());
                    if let Some(value) = value.filter(|_| !self.finals.contains(&name)) {
                        self.values.insert(name.clone(), value);
                    }
                    if field("final").as_deref() == Some("true") {
                        self.finals.insert(name);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// With `${NAME}` and `${env.NAME}` filled in, as far as they are known.
    pub fn get(&self, name: &str) -> Option<String> {
        let mut value = self.values.get(name)?.clone();
        for _ in 0..MOST_STEPS {
            let Some(filled) = self.fill_in(&value) else { break };
            value = filled;
        }
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn fill_in(&self, value: &str) -> Option<String> {
        let (opened, after) = value.split_once('}')?;
        let (before, name) = opened.rsplit_once("${")?;
        let found = match name.strip_prefix("env.") {
            Some(name) => match name.split_once('-') {
                Some((name, or)) => variable(name.trim_end_matches(':')).unwrap_or(or.into()),
                None => variable(name)?,
            },
            None => self.values.get(name)?.clone(),
        };
        Some(format!("{before}{found}{after}"))
    }

    /// The items of a list with commas.
    pub fn list(&self, name: &str) -> Vec<String> {
        let value = self.get(name).unwrap_or_default();
        value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
    }

    /// Fails if it is set to what `parse` does not take.
    pub fn parsed<T>(&self, name: &str, parse: fn(&str) -> Option<T>) -> io::Result<Option<T>> {
        let wrong = |value| {
            let why = match OVERRIDES.get().is_some_and(|given| given.contains_key(name)) {
                true => format!("{name} cannot be {value:?}"),
                false => {
                    format!("{name} cannot be {value:?}, as it is in {}", self.folder.display())
                }
            };
            io::Error::new(ErrorKind::InvalidData, why)
        };
        self.get(name).map(|value| parse(&value).ok_or_else(|| wrong(value))).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_settings_win_unless_an_earlier_one_is_final() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, inside: &str| {
            let top = r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude">"#;
            std::fs::write(folder.path().join(name), format!("{top}{inside}</configuration>"))
        };
        let core = r#"
            <property><name> fs.default.name </name><value>hdfs://${h}<!-- c -->:1</value></property>
            <property><name>fixed</name><value>first</value><final>true</final></property>
            <property name="free" value="first"/>
            <property name="loop" value="${loop}"/>
            <xi:include href="more.xml"/>
            <xi:include href="absent.xml"><xi:fallback/></xi:include>"#;
        write("core-site.xml", core).unwrap();
        write("more.xml", r#"<property name="h" value="${env.NEVER_SET_ANYWHERE:-a-b}"/>"#)
            .unwrap();
        let site = r#"<property name="fixed" value="2"/><property name="free" value=" a, b "/>"#;
        write("hdfs-site.xml", site).unwrap();
        let config = Config::read(folder.path().into()).unwrap();
        let values = ["fs.defaultFS", "fixed", "loop"].map(|name| config.get(name).unwrap());
        assert_eq!(values, ["hdfs://a-b:1", "first", "${loop}"]);
        assert_eq!(config.list("free"), ["a", "b"]);

        for broken in [r#"<xi:include href="more.xml"/>"#, "<property>"] {
            write("more.xml", broken).unwrap();
            let error = Config::read(folder.path().into()).err().unwrap();
            assert!(error.to_string().contains("more.xml: "), "{error}");
        }
    }
}
