//! The pages of the manual, so that the tests compile and run their examples.

#[doc = include_str!("../../../docs/cluster.md")]
mod cluster {}

#[doc = include_str!("../../../docs/folder.md")]
mod folder {}

#[doc = include_str!("../../../docs/formats.md")]
mod formats {}

#[cfg(feature = "derive")]
#[doc = include_str!("../../../docs/guide.md")]
mod guide {}

#[cfg(all(feature = "remote", feature = "tls"))]
#[doc = include_str!("../../../docs/redis.md")]
mod redis {}

#[cfg(feature = "remote")]
#[doc = include_str!("../../../docs/remote.md")]
mod remote {}

#[cfg(feature = "remote")]
#[doc = include_str!("../../../docs/remote-moves.md")]
mod remote_moves {}

#[doc = include_str!("../../../docs/snapshots.md")]
mod snapshots {}

#[cfg(feature = "remote")]
#[doc = include_str!("../../../README.md")]
mod readme {}
