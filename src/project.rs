//! The common jobs, one call each: load a plan, run it, verify a run.

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;

use crate::{
    fs::At,
    model::Reason,
    plan::{Plan, Purpose, Request, RulePaths},
    process::{Interrupts, Supervisor},
    receipt::{PublicKey, SigningKey},
    runner::{self, GRACE, RECOVERY, RunId, RunOptions, Setup, Store},
    verify::{Audit, RequiredWorkflow, Requirements},
    workspace::Repository,
};

const WORKFLOW: &str = "modelgov.yaml";

/// A workdir and its `modelgov.yaml`, validated and resolved.
#[derive(Debug)]
pub struct Project {
    request: Request,
    plan: Plan,
}

/// A run that has halted, and whose receipt is signed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Halted {
    /// Why it halted, which may be success.
    pub reason: Reason,
    /// The directory of its ledger and receipt.
    pub published: Utf8PathBuf,
}

/// Why a job was refused. Its text can quote files, so escape it before you show it.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<dyn std::error::Error + Send + Sync>);

impl Error {
    fn of(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(error.into())
    }
}

impl Project {
    /// Plans the workflow in `workdir` as `modelgov models plan` does, under the machine's and the
    /// repository's rules. It reads nothing of the user's own, such as aliases, and spends nothing.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let workdir = directory.path().to_str().unwrap();
    /// let workflow = "steps: [{ id: review, tool: claude, model: opus, prompt: Review it }]";
    /// std::fs::write(format!("{workdir}/modelgov.yaml"), workflow)?;
    ///
    /// let project = modelgov::Project::open(workdir)?;
    /// assert_eq!(Vec::from_iter(project.models()), [("review", Some("opus"))]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(workdir: impl AsRef<Utf8Path>) -> Result<Self, Error> {
        let given = workdir.as_ref();
        let workdir = given.canonicalize_utf8().at(given).map_err(Error::of)?;
        let root = Repository::root_of(&workdir).map_err(Error::of)?.unwrap_or(&workdir);
        let request = Request {
            rules: RulePaths::usual(root),
            workdir,
            workflow: Some(WORKFLOW.into()),
            purpose: Purpose::Run,
            ..Request::default()
        };
        Ok(Self { plan: Plan::load(&request).map_err(Error::of)?, request })
    }

    /// Each role or step that calls a model, and the model that it is held to, if any.
    pub fn models(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.plan.policy.roles.iter().map(|role| {
            let model = role.model.as_ref().filter(|_| role.claimed);
            (&*role.name, model.map(|model| &*model.raw))
        })
    }

    /// Runs the workflow until it halts, and signs its receipt with `key`. The working state goes in
    /// `state_dir`, and `home` is where the agent CLIs keep their settings.
    ///
    /// Isolating children takes a process of its own, which only `modelgov run` has. So here they are
    /// not isolated, the receipt says `none`, and a workflow or rules that require a level are refused.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let root = directory.path().to_str().unwrap();
    /// # let [workdir, state_dir, home] = ["work", "state", "home"].map(|it| format!("{root}/{it}"));
    /// # std::fs::create_dir(&workdir)?;
    /// let workflow = "steps: [{ id: work, command: touch done }]\ncheck: [test, -e, done]";
    /// std::fs::write(format!("{workdir}/modelgov.yaml"), workflow)?;
    /// let key = modelgov::SigningKey::generate()?;
    ///
    /// let project = modelgov::Project::open(workdir)?;
    /// let halted = project.run(&key, state_dir, home)?;
    /// assert_eq!(halted.reason, modelgov::Reason::SuccessConditionMet);
    /// assert_eq!(project.verify(&halted.published, &[key.public()])?.exit_code, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run(
        &self,
        key: &SigningKey,
        state_dir: impl AsRef<Utf8Path>,
        home: impl AsRef<Utf8Path>,
    ) -> Result<Halted, Error> {
        let (Self { request, plan }, state_dir) = (self, state_dir.as_ref());
        let state_dir = camino::absolute_utf8(state_dir).at(state_dir).map_err(Error::of)?;
        let (store, withheld) =
            (&Store::new(&state_dir, &request.workdir), &runner::withheld(plan));
        let options = RunOptions {
            plan,
            setup: &Setup { workflow: request.workflow.clone(), ..Setup::default() },
            store,
            id: RunId::fresh(Timestamp::now()),
            resume: false,
            key,
            supervisor: &Supervisor::new(&request.workdir, GRACE, withheld, Interrupts::none()),
            withheld,
            home: Some(home.as_ref().into()),
            store_url: runner::store_url(plan),
            recovery_timeout: RECOVERY,
            recorded: Default::default(),
        };
        let governor = runner::run(&options, &mut ()).map_err(Error::of)?;
        let reason = governor.halt().expect("a run ends in a halt").reason;
        Ok(Halted { reason, published: store.published(&options.id) })
    }

    /// Does [`verify`], and also holds the run to this workflow and to the rules that apply here.
    pub fn verify(&self, run: impl AsRef<Utf8Path>, trusted: &[PublicKey]) -> Result<Audit, Error> {
        let workflow = RequiredWorkflow::load(&self.request.workdir, WORKFLOW.into());
        let required = Requirements {
            policy: Some(workflow.map_err(Error::of)?),
            rules: self.plan.policy.rules.clone(),
            ..Requirements::default()
        };
        Ok(Audit::of_published(run.as_ref(), None, trusted, &required))
    }
}

/// Checks the run that is published in the directory `run`, as `modelgov verify` does.
///
/// ```
/// use modelgov::{PublicKey, SigningKey, verify};
///
/// let run = "tests/audit/stored/format-1/steps";
/// let signer = PublicKey::read_all(format!("{run}/signer.pub.pem").as_ref())?;
/// assert_eq!(verify(run, &signer).exit_code, 0);
///
/// let stranger = SigningKey::generate()?.public();
/// assert_eq!(verify(run, &[stranger]).exit_code, 13);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn verify(run: impl AsRef<Utf8Path>, trusted: &[PublicKey]) -> Audit {
    Audit::of_published(run.as_ref(), None, trusted, &Requirements::default())
}
