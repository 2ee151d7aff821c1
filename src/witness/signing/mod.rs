//! Signing a request to AWS again, since the client's signature covers the witness's own address.
//!
//! The client's signature names its key. The witness finds that key's secret where the client did:
//! in the environment, or in a profile. Keys that a login or a role hands out are stored nowhere,
//! so for those it asks the AWS CLI, which follows the same settings as the client.

mod sigv4;

use std::{
    fs,
    path::Path,
    sync::{Arc, OnceLock},
};

use hyper::Request;
use jiff::{SignedDuration, Timestamp};
pub(super) use sigv4::ClientSignature;
use sigv4::Keys;
use tokio::sync::Mutex;

use super::environment::{Environment, value};
use crate::vendors::aws::{self, Profile};

/// Runs the AWS CLI's export with these variables. Gives what it printed, or why it failed.
pub type AwsExport = Arc<dyn Fn(&Environment) -> Result<Vec<u8>, String> + Send + Sync>;

/// Keys that have less time left than this are not used for another request.
const MARGIN: SignedDuration = SignedDuration::from_mins(2);

/// Why a request cannot be signed again.
#[derive(Debug, thiserror::Error)]
pub(super) enum SigningError {
    #[error(
        "the request is signed with an AWS key that is neither in modelgov's environment nor in \
         a profile; put it in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or in ~/.aws/credentials, \
         or make `aws configure export-credentials` print it"
    )]
    UnknownKey,
    #[error(
        "the request is signed with temporary AWS credentials, and `aws configure \
         export-credentials` {0}; make that command work, or export the keys before modelgov starts"
    )]
    Export(String),
    #[error(
        "the request is signed for AWS account {0:012}, and the AWS CLI's credentials are for \
         {1:012}; set AWS_PROFILE to the program's profile, or export its keys, before modelgov starts"
    )]
    OtherAccount(u64, u64),
    #[error("the AWS credentials hold a character that no header can")]
    Malformed,
}

pub(super) struct Signer {
    environment: Environment,
    pub export: OnceLock<AwsExport>,
    /// What the CLI last gave, and the client's key that it stands in for.
    exported: Mutex<Option<(String, Keys)>>,
}

impl Signer {
    pub fn new(environment: Environment) -> Self {
        Self { environment, export: OnceLock::new(), exported: Mutex::default() }
    }

    /// Signs `request`, which is addressed already, in the client's name.
    pub async fn sign<B>(
        &self,
        request: &mut Request<B>,
        client: &ClientSignature,
    ) -> Result<(), SigningError> {
        let keys = match self.stored(&client.key_id) {
            Some(keys) => keys,
            None if client.is_temporary => self.exported(&client.key_id, true).await?,
            // A credential process can give a permanent key. No other stands in for that.
            None => self.exported(&client.key_id, false).await.or(Err(SigningError::UnknownKey))?,
        };
        client.renew(request, &keys, Timestamp::now()).map_err(|_| SigningError::Malformed)
    }

    /// The files are read each time, since a login tool may rewrite them during a run.
    fn stored(&self, key_id: &str) -> Option<Keys> {
        let keys = |get: &dyn Fn(&str) -> Option<String>| {
            Some(Keys {
                access_key_id: get(aws::KEY_ID).filter(|own| own == key_id)?,
                secret_access_key: get(aws::SECRET_KEY)?,
                session_token: get(aws::SESSION_TOKEN),
                expiration: None,
            })
        };
        let variable = |name: &str| value(&self.environment, name);
        let in_file = |file| {
            let (home, workdir) = (variable("HOME"), variable("PWD").unwrap_or_default());
            let path = aws::path_of(file, variable, home.as_ref().map(Path::new), workdir.as_ref());
            let text = fs::read_to_string(path.filter(|path| path.is_file())?).ok()?;
            // A profile's settings have the names of the variables.
            Profile::all(&text).iter().find_map(|it| keys(&|name| it.get(name).map(Into::into)))
        };
        keys(&variable)
            .or_else(|| [aws::CREDENTIALS_FILE, aws::CONFIG_FILE].into_iter().find_map(in_file))
    }

    async fn exported(&self, key_id: &str, is_temporary: bool) -> Result<Keys, SigningError> {
        let failed = |why: &str| SigningError::Export(why.into());
        let mut last = self.exported.lock().await;
        let is_fresh =
            |keys: &Keys| keys.expiration.is_none_or(|at| at > Timestamp::now() + MARGIN);
        // A client that has renewed its own keys may have logged in again.
        if let Some((_, keys)) = last.as_ref().filter(|(id, keys)| id == key_id && is_fresh(keys)) {
            return Ok(keys.clone());
        }
        let export = self.export.get().ok_or_else(|| failed("is not available here"))?.clone();
        let environment = self.environment.clone();
        let printed = tokio::task::spawn_blocking(move || export(&environment)).await;
        let printed = printed.map_err(|_| failed("was cut short"))?.map_err(|why| failed(&why))?;
        let keys: Keys = serde_json::from_slice(&printed).map_err(|_| failed("printed no keys"))?;
        if !is_temporary && keys.access_key_id != key_id {
            return Err(SigningError::UnknownKey);
        }
        if is_temporary && keys.session_token.is_none() {
            return Err(failed("gives a permanent key, so the program got its own elsewhere"));
        }
        if let Some((clients, its)) =
            aws::account_of(key_id).zip(aws::account_of(&keys.access_key_id))
            && clients != its
        {
            return Err(SigningError::OtherAccount(clients, its));
        }
        *last = Some((key_id.into(), keys.clone()));
        Ok(keys)
    }
}
