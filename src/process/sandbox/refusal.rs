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
