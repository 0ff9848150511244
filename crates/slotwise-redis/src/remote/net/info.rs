//! A node's reply to INFO.

use slotwise_core::Result;

use super::Link;
use crate::remote::failure::understand;

/// One section, unless the server refused to give it.
pub struct Info(Option<String>);

impl Info {
    pub async fn ask(link: &mut Link, section: &str) -> Result<Self> {
        link.ask_one(("INFO", section)).await.map(Self::of)
    }

    pub fn of(reply: redis::Value) -> Self {
        Self(understand(reply).ok())
    }

    pub fn was_refused(&self) -> bool {
        self.0.is_none()
    }

    /// Names and values.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(':'))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields().find_map(|(field, value)| (field == name).then_some(value))
    }
}
