//! An axum service with sessions and a rate limiter in front of a slow source.
//!
//! ```text
//! cargo run --example service
//! token=$(curl -sX POST localhost:3000/users/7/sessions)    # a real one would check a password
//! curl -H "Authorization: Bearer $token" localhost:3000/users/7/prices/tea
//! curl -H "Authorization: Bearer $token" -X DELETE localhost:3000/users/7/sessions
//! ```

use std::time::Duration;

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    routing::{get, post},
};
use slotwise::{Cache, Tag, Update};

const REQUESTS_A_MINUTE: u32 = 20;
const MINUTE: Duration = Duration::from_secs(60);

type Reply = Result<String, StatusCode>;

#[derive(Clone)]
struct App {
    /// Tagged by user, so that one call ends all of a user's sessions.
    sessions: Cache<()>,
    requests: Cache<u32>,
    prices: Cache<u64>,
}

impl App {
    fn new() -> Self {
        Self {
            sessions: Cache::builder().max_entries(100_000).time_to_idle(30 * MINUTE).build(),
            requests: Cache::builder().max_entries(100_000).time_to_live(MINUTE).build(),
            prices: Cache::builder().max_bytes(16 << 20, |_, _| 0).time_to_live(5 * MINUTE).build(),
        }
    }

    fn authenticate(&self, user: u64, headers: &HeaderMap) -> Result<(), StatusCode> {
        let token =
            headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        token
            .and_then(|token| self.sessions.get(Tag(user).key(token)))
            .ok_or(StatusCode::UNAUTHORIZED)
    }

    /// `Replace` keeps the deadline, so a user's minute starts with their first request.
    fn limit(&self, user: u64) -> Result<(), StatusCode> {
        let mut verdict = Err(StatusCode::TOO_MANY_REQUESTS);
        let counted = self.requests.update(user, |count| match count.copied().unwrap_or(0) {
            REQUESTS_A_MINUTE.. => Update::Keep,
            count => {
                verdict = Ok(());
                Update::Replace(count + 1)
            }
        });
        counted.map_err(internal).and(verdict)
    }

    fn router(self) -> Router {
        Router::new()
            .route("/users/{user}/sessions", post(log_in).delete(log_out_everywhere))
            .route("/users/{user}/prices/{product}", get(price))
            .with_state(self)
    }
}

async fn log_in(State(app): State<App>, Path(user): Path<u64>) -> Reply {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(internal)?;
    let token = format!("{:032x}", u128::from_le_bytes(secret));
    app.sessions.insert(Tag(user).key(&token), ()).map_err(internal)?;
    Ok(token)
}

async fn log_out_everywhere(
    State(app): State<App>,
    Path(user): Path<u64>,
    headers: HeaderMap,
) -> Reply {
    app.authenticate(user, &headers)?;
    Ok(format!("sessions ended: {}\n", app.sessions.invalidate_tag(user)))
}

async fn price(
    State(app): State<App>,
    Path((user, product)): Path<(u64, String)>,
    headers: HeaderMap,
) -> Reply {
    app.authenticate(user, &headers)?;
    app.limit(user)?;
    // However many requests want this product now, the source is asked once.
    let cents = app.prices.get_or_insert_with_async(&product, || ask_slow_source(&product)).await;
    Ok(format!("{cents}\n"))
}

/// Stands for a database or another service.
async fn ask_slow_source(product: &str) -> u64 {
    tokio::time::sleep(Duration::from_millis(500)).await;
    99 * product.len() as u64
}

fn internal(error: impl std::fmt::Display) -> StatusCode {
    eprintln!("error: {error}");
    StatusCode::INTERNAL_SERVER_ERROR
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, App::new().router()).await
}

#[cfg(test)]
mod tests {
    use axum::{body, http::Request};
    use tower::ServiceExt;

    use super::*;

    async fn send(app: &App, method: &str, path: &str, token: &str) -> (u16, String) {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(AUTHORIZATION, format!("Bearer {token}"));
        let response =
            app.clone().router().oneshot(request.body(body::Body::empty()).unwrap()).await.unwrap();
        let status = response.status().as_u16();
        let text = body::to_bytes(response.into_body(), 1024).await.unwrap();
        (status, String::from_utf8(text.into()).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn a_user_logs_in_is_limited_and_logs_out_everywhere() {
        let (app, sessions, tea) = (&App::new(), "/users/7/sessions", "/users/7/prices/tea");
        let (phone, laptop) =
            (send(app, "POST", sessions, "").await.1, send(app, "POST", sessions, "").await.1);
        assert_eq!(send(app, "GET", "/users/8/prices/tea", &phone).await.0, 401);

        let (one, other) =
            tokio::join!(send(app, "GET", tea, &phone), send(app, "GET", tea, &laptop));
        assert_eq!([one, other], [(200, "297\n".into()), (200, "297\n".into())]);
        assert_eq!(app.prices.stats().inserts, 1);
        for _ in 2..REQUESTS_A_MINUTE {
            assert_eq!(send(app, "GET", tea, &phone).await.0, 200);
        }
        assert_eq!(send(app, "GET", tea, &laptop).await.0, 429);

        assert_eq!(send(app, "DELETE", sessions, &phone).await.1, "sessions ended: 2\n");
        assert_eq!(send(app, "GET", tea, &laptop).await.0, 401);
    }
}
