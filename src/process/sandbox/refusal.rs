//! Why a machine gives no sandbox.

/// Why there is no [`Sandbox`](super::Sandbox).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum Refusal {
    #[error("only Linux has the namespaces that it needs")]
    Unsupported,
    #[error("it needs Linux 5.12 or later")]
    OldKernel,
    #[error("the limit on namespaces, such as `user.max_user_namespaces`, is 0 or used up")]
    Exhausted,
    #[error("AppArmor restricts user namespaces")]
    AppArmor,
    #[error("user namespaces are denied")]
    Denied,
    #[error("parts of /proc are masked, so no new one may be mounted")]
    MaskedProc,
    #[error("{0}")]
    Failed(String),
}

impl Refusal {
    /// What would let this machine give one.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Unsupported => "run modelgov in a Linux virtual machine",
            Self::OldKernel => "upgrade the kernel",
            Self::Exhausted => "raise it, as with `sudo sysctl user.max_user_namespaces=15000`",
            Self::AppArmor => "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
            Self::Denied => {
                "start a Docker container with `--security-opt seccomp=unconfined --security-opt \
                 apparmor=unconfined --security-opt systempaths=unconfined`; on Debian itself, run \
                 `sudo sysctl kernel.unprivileged_userns_clone=1`"
            }
            Self::MaskedProc => {
                "start a Docker container with `--security-opt systempaths=unconfined`, and a \
                 Podman one with `--security-opt unmask=ALL`"
            }
            Self::Failed(_) => "mend that, or use another machine",
        }
    }
}
