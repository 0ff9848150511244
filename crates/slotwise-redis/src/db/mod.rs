//! A locked slot in Redis's terms: typed values, deadlines in Unix milliseconds, and error replies.

mod notes;
mod reader;
mod refusal;
mod writer;

pub use notes::{Class, Notes, Notice, Tuning};
pub use reader::{Reader, deadline_of};
pub(crate) use refusal::refusal;
pub use refusal::{Refusal, Result, quote};
pub use writer::Writer;
