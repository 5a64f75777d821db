//! Makes a store's client from the environment, and never looks for credentials unasked.
//!
//! Given none, `object_store` asks the cloud's metadata address for the machine's. Anywhere else
//! that is a slow and puzzling failure, and on a cloud machine it uses rights that nobody chose.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientOptions, ObjectStore, RetryConfig};

const OPT_IN: &str = "TRIMTAB_INSTANCE_CREDENTIALS";
const PREFIXES: [&str; 4] = ["AWS_", "GOOGLE_", "AZURE_", OPT_IN];
const RETRIES: usize = 6;
/// No retry starts later than this after the first try.
const RETRY_TIME: Duration = Duration::from_secs(120);

/// The variables that concern stores and are not empty.
#[derive(PartialEq)]
pub(super) struct Environment(pub BTreeMap<String, String>);

fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
}

/// One provider's settings.
struct Settings<'a, K>(Vec<(K, &'a str)>);

impl<K: PartialEq> Settings<'_, K> {
    /// The last of several spellings counts, as it does in a builder.
    fn get(&self, key: K) -> Option<&str> {
        self.0.iter().rfind(|(given, _)| *given == key).map(|(_, value)| *value)
    }

    fn has<const N: usize>(&self, keys: [K; N]) -> bool {
        keys.into_iter().all(|key| self.get(key).is_some())
    }

    fn is_on(&self, key: K) -> bool {
        self.get(key).is_some_and(is_true)
    }
}

impl Environment {
    pub fn now() -> Environment {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let is_ours = |(name, value): &(String, String)| {
            !value.is_empty() && PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        };
        Environment(std::env::vars_os().filter_map(text).filter(is_ours).collect())
    }

    fn settings<K: FromStr>(&self, prefix: &str) -> Settings<'_, K> {
        let ours = self.0.iter().filter(|(name, _)| name.starts_with(prefix));
        let known = ours.filter_map(|(name, value)| {
            Some((name.to_ascii_lowercase().parse().ok()?, &value[..]))
        });
        Settings(known.collect())
    }

    /// Fails unless a client would have no need of a metadata address, or may use one.
    fn check_credentials(&self, scheme: &str) -> io::Result<()> {
        let (is_given, usual, anonymous) = match scheme {
            "s3" => {
                use AmazonS3ConfigKey::*;
                let given = self.settings("AWS_");
                let is_given = given.has([AccessKeyId, SecretAccessKey])
                    || given.has([WebIdentityTokenFile, RoleArn])
                    || given.is_on(SkipSignature);
                (is_given, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "AWS")
            }
            "gs" => {
                use GoogleConfigKey::*;
                let given = self.settings("GOOGLE_");
                let keys = [ServiceAccount, ServiceAccountKey, ApplicationCredentials];
                let is_given =
                    keys.into_iter().any(|key| given.has([key])) || given.is_on(SkipSignature);
                (is_given, "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE")
            }
            _ => {
                use AzureConfigKey::*;
                let given = self.settings("AZURE_");
                let is_given = [AccessKey, SasKey, Token].into_iter().any(|key| given.has([key]))
                    || given.has([ClientId, AuthorityId, ClientSecret])
                    || given.has([ClientId, AuthorityId, FederatedTokenFile])
                    || [UseAzureCli, UseEmulator, SkipSignature].map(|key| given.is_on(key))
                        != [false; 3];
                (is_given, "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY", "AZURE")
            }
        };
        if is_given || self.0.get(OPT_IN).is_some_and(|value| is_true(value)) {
            return Ok(());
        }
        let why = format!(
            "there are no credentials; set {usual}, or {OPT_IN}=1 for those of this cloud machine \
             or container, or {anonymous}_SKIP_SIGNATURE=true for a public bucket"
        );
        Err(io::Error::new(ErrorKind::PermissionDenied, why))
    }

    /// A client, and the endpoint or account if it is not the only one. This makes no request.
    pub fn connect(
        &self,
        scheme: &str,
        bucket: &str,
    ) -> io::Result<(Arc<dyn ObjectStore>, String)> {
        self.check_credentials(scheme)?;
        let retry =
            RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIME, ..Default::default() };
        // The builders have the same methods, but no trait.
        macro_rules! build {
            ($builder:expr, $given:expr) => {
                $given
                    .0
                    .iter()
                    .fold($builder, |builder, &(key, value)| builder.with_config(key, value))
            };
        }
        fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
            Arc::new(store)
        }
        let (store, endpoint) = match scheme {
            "s3" => {
                let given = self.settings("AWS_");
                let endpoint = given.get(AmazonS3ConfigKey::S3Endpoint);
                let endpoint = endpoint.or(given.get(AmazonS3ConfigKey::Endpoint)).unwrap_or("");
                // Whoever spells out `http://` has chosen it.
                let is_plain = endpoint.starts_with("http:");
                // Loading certificates takes longer than a request. With a key, none is sent elsewhere.
                let needs_no_tls = is_plain && given.has([AmazonS3ConfigKey::AccessKeyId]);
                let options = ClientOptions::new().with_no_system_certificates(needs_no_tls);
                let builder =
                    AmazonS3Builder::new().with_client_options(options.with_allow_http(is_plain));
                let builder = build!(builder, given).with_bucket_name(bucket).with_retry(retry);
                (builder.build().map(shared), endpoint.into())
            }
            "gs" => {
                let given = self.settings("GOOGLE_");
                let builder = build!(GoogleCloudStorageBuilder::new(), given);
                let store = builder.with_bucket_name(bucket).with_retry(retry).build();
                (store.map(shared), given.get(GoogleConfigKey::BaseUrl).unwrap_or("").into())
            }
            _ => {
                let given = self.settings("AZURE_");
                let builder = build!(MicrosoftAzureBuilder::new(), given);
                let store = builder.with_container_name(bucket).with_retry(retry).build();
                let place = [AzureConfigKey::Endpoint, AzureConfigKey::AccountName];
                (store.map(shared), place.map(|key| given.get(key).unwrap_or("")).join(" "))
            }
        };
        Ok((store.map_err(|error| super::message::of(&error, self))?, endpoint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_credentials_or_an_opt_in_make_a_client() {
        for (scheme, variables, is_enough) in [
            ("s3", "", false),
            ("s3", "AWS_ACCESS_KEY_ID=a", false),
            ("s3", "AWS_ROLE_ARN=a AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/b", false),
            ("s3", "AWS_SKIP_SIGNATURE=false TRIMTAB_INSTANCE_CREDENTIALS=0", false),
            ("s3", "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b", true),
            ("s3", "AWS_ROLE_ARN=a AWS_WEB_IDENTITY_TOKEN_FILE=b", true),
            ("s3", "AWS_SKIP_SIGNATURE=true", true),
            ("s3", "TRIMTAB_INSTANCE_CREDENTIALS=1", true),
            ("gs", "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b", false),
            ("gs", "GOOGLE_APPLICATION_CREDENTIALS=a", true),
            ("gs", "GOOGLE_SKIP_SIGNATURE=true", true),
            ("az", "AZURE_STORAGE_ACCOUNT_NAME=a AZURE_CLIENT_ID=b AZURE_TENANT_ID=c", false),
            ("az", "AZURE_STORAGE_ACCOUNT_NAME=a AZURE_STORAGE_ACCOUNT_KEY=b", true),
            ("az", "AZURE_CLIENT_ID=a AZURE_TENANT_ID=b AZURE_CLIENT_SECRET=c", true),
            ("az", "AZURE_SKIP_SIGNATURE=true", true),
        ] {
            let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            let environment = Environment(pairs.map(|(a, b)| (a.into(), b.into())).collect());
            assert_eq!(environment.check_credentials(scheme).is_ok(), is_enough, "{variables}");
        }
    }
}
