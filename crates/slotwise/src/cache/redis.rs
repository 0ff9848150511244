use slotwise_redis::{Servable, raw::Parts};

use super::Cache;

impl<V: Send + Sync + 'static, C: Send + Sync + 'static> Servable for Cache<V, C> {
    type Value = V;
    type Codec = C;

    fn parts(&self) -> Parts<V, C> {
        Parts::Cache(self.store.clone(), self.codec.clone())
    }
}
