//! A locked slot in Redis's terms: typed values, deadlines in Unix milliseconds, and error replies.

mod reader;
mod refusal;
mod writer;

pub use reader::{Collection, Reader, deadline_of};
pub(crate) use refusal::refusal;
pub use refusal::{Refusal, Result, quote};
pub use writer::Writer;
