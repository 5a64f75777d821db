//! Finds the namenodes that a URL means.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

use super::config::{Config, UMASK, variable};

const RPC_PORT: u16 = 8020;
const HTTP_PORT: u16 = 9870;
const HTTPS_PORT: u16 = 9871;

/// All that a process needs to reach a cluster without its configuration. It holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cluster {
    /// Such as `hdfs://prod`.
    pub name: String,
    /// Such as `http://one.example:9870`. One of them is active.
    pub namenodes: Vec<String>,
    /// The RPC port that the URL gave, if the configuration does not know that namenode.
    pub unconfirmed_port: Option<u16>,
    pub user: Option<String>,
    pub reaches_datanodes_by_name: bool,
    pub umask: u32,
    pub replication: Option<u16>,
    pub block_bytes: Option<u64>,
}

pub(super) fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, why.into())
}

pub(super) fn is_authority(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte))
}

fn host_and_port(address: &str) -> io::Result<(&str, Option<u16>)> {
    let wrong = || invalid(format!("{address:?} is not HOST or HOST:PORT"));
    match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
        _ if !is_authority(address) || address.starts_with(':') => Err(wrong()),
        Some((host, port)) => Ok((host, Some(port.parse().map_err(|_| wrong())?))),
        None => Ok((address, None)),
    }
}

/// The scheme and the authority of `fs.defaultFS`, if that is HDFS.
pub(super) fn default_of(config: &Config) -> Option<(String, String)> {
    let url = config.get("fs.defaultFS").filter(|url| super::is_url(url.as_ref()))?;
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split('/').next().filter(|authority| !authority.is_empty())?;
    Some((scheme.into(), authority.into()))
}

impl Cluster {
    /// This makes no request.
    pub fn find(scheme: &str, authority: &str, config: &Config) -> io::Result<Cluster> {
        let (written, authority) = match authority {
            "" => default_of(config).ok_or_else(|| {
                invalid(format!(
                    "it names no namenode, and fs.defaultFS in {} is not HDFS; set \
                     HADOOP_CONF_DIR, or write webhdfs://HOST:PORT/PATH",
                    config.folder.display()
                ))
            })?,
            _ => (scheme.into(), authority.into()),
        };
        let is_secure = [scheme, &written].contains(&"swebhdfs")
            || scheme == "hdfs"
                && config
                    .get("dfs.http.policy")
                    .is_some_and(|p| p.eq_ignore_ascii_case("HTTPS_ONLY"));
        let finder = match is_secure {
            true => Finder { config, protocol: "https", usual_port: HTTPS_PORT },
            false => Finder { config, protocol: "http", usual_port: HTTP_PORT },
        };
        let (host, port) = host_and_port(&authority)?;
        let (mut namenodes, mut unconfirmed_port) = (Vec::new(), None);
        for suffix in finder.suffixes(host).iter().filter(|_| port.is_none()) {
            namenodes.push(finder.web_address(suffix, None)?);
        }
        if namenodes.is_empty() && written != "hdfs" {
            namenodes.push(finder.url(host, port));
        } else if namenodes.is_empty() {
            let suffix = finder.suffix_of(host, port);
            namenodes.push(match &suffix {
                Some(suffix) => finder.web_address(suffix, Some(host))?,
                None => finder.url(host, None),
            });
            unconfirmed_port = port.filter(|_| suffix.is_none());
        }
        Ok(Cluster {
            name: format!("{scheme}://{authority}"),
            namenodes,
            unconfirmed_port,
            user: user(),
            reaches_datanodes_by_name: config
                .get("dfs.client.use.datanode.hostname")
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
            umask: config.parsed(UMASK, umask)?.unwrap_or(0o022),
            replication: config.parsed("dfs.replication", |copies| copies.parse().ok())?,
            block_bytes: config.parsed("dfs.blocksize", size)?,
        })
    }
}

/// A namenode's settings have a suffix: none, `.SERVICE` or `.SERVICE.NAMENODE`.
struct Finder<'a> {
    config: &'a Config,
    protocol: &'static str,
    usual_port: u16,
}

impl Finder<'_> {
    fn url(&self, host: &str, port: Option<u16>) -> String {
        format!("{}://{host}:{}", self.protocol, port.unwrap_or(self.usual_port))
    }

    fn setting(&self, kind: &str, suffix: &str) -> Option<String> {
        self.config.get(&format!("dfs.namenode.{kind}-address{suffix}"))
    }

    /// Empty unless it is a name service.
    fn suffixes(&self, service: &str) -> Vec<String> {
        let namenodes = self.config.list(&format!("dfs.ha.namenodes.{service}"));
        let (own, kinds) = (format!(".{service}"), ["rpc", self.protocol]);
        if namenodes.is_empty() && kinds.iter().any(|kind| self.setting(kind, &own).is_some()) {
            return vec![own];
        }
        namenodes.iter().map(|namenode| format!("{own}.{namenode}")).collect()
    }

    /// That of the namenode with this RPC address.
    fn suffix_of(&self, host: &str, port: Option<u16>) -> Option<String> {
        let is_it = |address: Option<String>| {
            address.as_deref().and_then(|address| host_and_port(address).ok()).is_some_and(|its| {
                its.0.eq_ignore_ascii_case(host)
                    && its.1.unwrap_or(RPC_PORT) == port.unwrap_or(RPC_PORT)
            })
        };
        let services = self.config.list("dfs.nameservices");
        let mut all = services.iter().flat_map(|one| self.suffixes(one)).chain([String::new()]);
        let default = default_of(self.config).map(|(_, authority)| authority);
        all.find(|suffix| is_it(self.setting("rpc", suffix))).or(is_it(default).then(String::new))
    }

    /// A web server that listens on every address is reached at its namenode's RPC host.
    fn web_address(&self, suffix: &str, rpc_host: Option<&str>) -> io::Result<String> {
        let own = self.setting(self.protocol, suffix);
        let web = own.clone().or_else(|| self.setting(self.protocol, ""));
        let (host, port) = host_and_port(web.as_deref().unwrap_or_default())?;
        if own.is_some() && !["0.0.0.0", "[::]"].contains(&host) {
            return Ok(self.url(host, port));
        }
        match (rpc_host, self.setting("rpc", suffix)) {
            (Some(host), _) => Ok(self.url(host, port)),
            (None, Some(rpc)) => Ok(self.url(host_and_port(&rpc)?.0, port)),
            (None, None) => Err(invalid(format!(
                "dfs.namenode.{}-address{suffix} in {} names no host",
                self.protocol,
                self.config.folder.display()
            ))),
        }
    }
}

/// Whom a cluster is told that requests come from.
pub fn user() -> Option<String> {
    let of_process = || {
        let id = rustix::process::geteuid().as_raw().to_string();
        let accounts = std::fs::read_to_string("/etc/passwd").ok()?;
        let account = accounts.lines().find(|line| line.split(':').nth(2) == Some(&id))?;
        account.split(':').next().map(String::from)
    };
    variable("HADOOP_USER_NAME").or_else(of_process).or_else(|| variable("USER"))
}

/// Octal, or what is allowed, as in `u=rwx,g=rx,o=`.
pub(super) fn umask(text: &str) -> Option<u32> {
    let allow = |allowed: u32, clause: &str| {
        let (who, what) = clause.split_once('=')?;
        let bits = |letters: &str, table: &[(char, u32)]| {
            let bit = |letter| table.iter().find(|known| known.0 == letter).map(|known| known.1);
            letters.chars().try_fold(0, |sum, letter| Some(sum | bit(letter)?))
        };
        let who = bits(who, &[('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)])?;
        Some(allowed & !who | who & bits(what, &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?)
    };
    let octal = u32::from_str_radix(text, 8).ok().filter(|mask| *mask <= 0o777);
    octal.or_else(|| Some(!text.split(',').try_fold(0, allow)? & 0o777))
}

/// Such as `134217728` or `128m`.
fn size(text: &str) -> Option<u64> {
    let unit = "kmgt".find(text.chars().last()?.to_ascii_lowercase());
    let number: u64 = text[..text.len() - usize::from(unit.is_some())].parse().ok()?;
    number.checked_mul(unit.map_or(1, |power| 1024 << (10 * power)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(url: &str, settings: &str) -> io::Result<Cluster> {
        let folder = tempfile::tempdir().unwrap();
        let property = |(name, value)| format!(r#"<property name="{name}" value="{value}"/>"#);
        let pairs = settings.split_whitespace().filter_map(|pair| pair.split_once('='));
        let xml =
            format!("<configuration>{}</configuration>", String::from_iter(pairs.map(property)));
        std::fs::write(folder.path().join("core-site.xml"), xml).unwrap();
        let (scheme, authority) = url.split_once("://").unwrap();
        Cluster::find(scheme, authority, &Config::read(folder.path().into()).unwrap())
    }

    #[test]
    fn urls_find_their_namenodes() {
        let single = "fs.defaultFS=hdfs://n:9000/ dfs.namenode.http-address=0.0.0.0:50070";
        let several = "fs.defaultFS=hdfs://ha dfs.nameservices=ha,lone dfs.ha.namenodes.ha=x,y
            dfs.namenode.rpc-address.ha.x=a:8020 dfs.namenode.http-address.ha.x=web:1
            dfs.namenode.rpc-address.ha.y=b:8021 dfs.namenode.https-address.ha.y=0.0.0.0:2
            dfs.namenode.rpc-address.lone=c:8020";
        let secure = &format!("{several} dfs.http.policy=HTTPS_ONLY");
        for (url, settings, expected) in [
            ("hdfs://n", "", "http://n:9870"),
            ("webhdfs://[::1]:5", "", "http://[::1]:5"),
            ("swebhdfs://n", "", "https://n:9871"),
            ("hdfs://", "fs.defaultFS=webhdfs://n:5", "http://n:5"),
            ("hdfs://", single, "http://n:50070"),
            ("webhdfs://", single, "http://n:50070"),
            ("hdfs://N:9000", single, "http://N:50070"),
            ("hdfs://other:9000", single, "http://other:9870"),
            ("hdfs://", several, "http://web:1 http://b:9870"),
            ("webhdfs://ha", several, "http://web:1 http://b:9870"),
            ("hdfs://a", several, "http://web:1"),
            ("hdfs://lone", several, "http://c:9870"),
            ("hdfs://ha", secure, "https://a:9871 https://b:2"),
        ] {
            assert_eq!(find(url, settings).unwrap().namenodes.join(" "), expected, "{url}");
        }
        assert_eq!(find("hdfs://n:9000", single).unwrap().unconfirmed_port, None);
        assert_eq!(find("hdfs://n:9001", single).unwrap().unconfirmed_port, Some(9001));
    }

    #[test]
    fn wrong_settings_are_named() {
        for (url, settings, says) in [
            ("hdfs://", "fs.defaultFS=file:///", "fs.defaultFS"),
            ("hdfs://n:port", "", "HOST:PORT"),
            ("hdfs://ha", "dfs.ha.namenodes.ha=x", "dfs.namenode.http-address.ha.x"),
            ("hdfs://n", "fs.permissions.umask-mode=9", "umask-mode cannot be \"9\""),
            ("hdfs://n", "dfs.blocksize=m", "dfs.blocksize"),
        ] {
            let error = find(url, settings).unwrap_err().to_string();
            assert!(error.contains(says), "{error}");
        }
        assert_eq!([umask("027"), umask("u=rwx,g=rx,o=")], [Some(0o027); 2]);
        assert_eq!([size("2M"), size("2097152")], [Some(2 << 20); 2]);
    }
}
