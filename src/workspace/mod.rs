//! Watches and snapshots the files that agents work on.
