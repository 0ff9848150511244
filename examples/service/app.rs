//! The service itself. Its code is the same with and without a server.

use std::{path::PathBuf, time::Duration};

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    routing::{get, post},
};
use slotwise::{
    Cluster, ClusterBuilder, Codec, Tag, Text,
    remote::{AsyncClient, Options},
};

const REQUESTS_A_MINUTE: i64 = 20;
const MINUTE: Duration = Duration::from_secs(60);

type Reply = Result<String, StatusCode>;

#[derive(Clone)]
pub struct App {
    /// Tagged by user, so that one call ends all of a user's sessions.
    sessions: AsyncClient<()>,
    requests: AsyncClient<String, Text>,
    prices: AsyncClient<u64>,
}

/// Where the caches live.
pub enum Home {
    /// In this process, which logs them in a folder and so survives `kill -9`.
    Folder(PathBuf),
    /// On a server that several instances share.
    Server(String),
}

impl Home {
    fn cache<V: Clone + Send + Sync + 'static, C: Codec<V>>(
        &self,
        name: &str,
        builder: ClusterBuilder<V, C>,
        configure: impl FnOnce(Options) -> Options,
    ) -> slotwise::Result<AsyncClient<V, C>> {
        let client = match self {
            Self::Folder(path) => {
                builder.shards(1).max_entries(100_000).open(path.join(name))?.client()
            }
            Self::Server(url) => {
                builder.connect(configure(Options::new(url).namespace(format!("{name}:"))))?
            }
        };
        Ok(client.into_async())
    }
}

impl App {
    pub fn new(home: &Home) -> slotwise::Result<Self> {
        let sessions = Cluster::builder().time_to_idle(30 * MINUTE);
        let requests = Cluster::builder().codec(Text).time_to_live(MINUTE);
        let prices = Cluster::builder().time_to_live(5 * MINUTE);
        Ok(Self {
            sessions: home
                .cache("sessions", sessions, |it| it.near_cache(100_000).index_tags(true))?,
            requests: home.cache("requests", requests, |it| it)?,
            prices: home
                .cache("prices", prices, |it| it.near_cache(100_000).serve_in_outage(MINUTE))?,
        })
    }

    async fn authenticate(&self, user: u64, headers: &HeaderMap) -> Result<(), StatusCode> {
        let token =
            headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
        let key = Tag(user).key(token.ok_or(StatusCode::UNAUTHORIZED)?);
        self.sessions.get(key).await.map_err(internal)?.ok_or(StatusCode::UNAUTHORIZED)
    }

    /// A count keeps its deadline, so a user's minute starts with their first request.
    async fn limit(&self, user: u64) -> Result<(), StatusCode> {
        let count = self.requests.increment(user, 1).await.map_err(internal)?;
        if count <= REQUESTS_A_MINUTE { Ok(()) } else { Err(StatusCode::TOO_MANY_REQUESTS) }
    }

    pub fn router(self) -> Router {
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
    app.sessions.insert(Tag(user).key(&token), ()).await.map_err(internal)?;
    Ok(token)
}

async fn log_out_everywhere(
    State(app): State<App>,
    Path(user): Path<u64>,
    headers: HeaderMap,
) -> Reply {
    app.authenticate(user, &headers).await?;
    Ok(format!("sessions ended: {}\n", app.sessions.invalidate_tag(user).await.map_err(internal)?))
}

async fn price(
    State(app): State<App>,
    Path((user, product)): Path<(u64, String)>,
    headers: HeaderMap,
) -> Reply {
    app.authenticate(user, &headers).await?;
    app.limit(user).await?;
    // However many requests want this product now, on any instance, the source is asked once.
    let cents = app.prices.get_or_insert_with(&product, || ask_slow_source(&product)).await;
    Ok(format!("{}\n", cents.map_err(internal)?))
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

    async fn a_user_logs_in_is_limited_and_logs_out_everywhere(one: &App, other: &App) {
        let (sessions, tea) = ("/users/7/sessions", "/users/7/prices/tea");
        let (phone, laptop) =
            (send(one, "POST", sessions, "").await.1, send(other, "POST", sessions, "").await.1);
        assert_eq!(send(one, "GET", "/users/8/prices/tea", &phone).await.0, 401);

        let prices = tokio::join!(send(other, "GET", tea, &phone), send(one, "GET", tea, &laptop));
        assert_eq!(prices, ((200, "297\n".into()), (200, "297\n".into())));
        for _ in 2..REQUESTS_A_MINUTE {
            assert_eq!(send(one, "GET", tea, &phone).await.0, 200);
        }
        assert_eq!(send(other, "GET", tea, &laptop).await.0, 429);

        assert_eq!(send(one, "DELETE", sessions, &phone).await.1, "sessions ended: 2\n");
        assert_eq!(send(one, "GET", tea, &laptop).await.0, 401);
        // Its answer comes behind the invalidations.
        assert_eq!(send(other, "GET", tea, "unknown").await.0, 401);
        assert_eq!(send(other, "GET", tea, &laptop).await.0, 401);
    }

    #[tokio::test(start_paused = true)]
    async fn one_instance_needs_no_server() {
        let folder = tempfile::tempdir().unwrap();
        let app = App::new(&Home::Folder(folder.path().into())).unwrap();
        a_user_logs_in_is_limited_and_logs_out_everywhere(&app, &app).await;
        assert_eq!(app.prices.stats().unwrap().loads, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn logins_and_logouts_outlive_a_process_that_never_closes_its_folder() {
        let [folder, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let app = App::new(&Home::Folder(folder.path().into())).unwrap();
        let kept = send(&app, "POST", "/users/7/sessions", "").await.1;
        let revoked = send(&app, "POST", "/users/8/sessions", "").await.1;
        send(&app, "DELETE", "/users/8/sessions", &revoked).await;

        // A hit makes a compaction due. Once that is over, the files stand still.
        let is_over =
            |status: slotwise::FolderStatus| status.compactions > 0 && !status.is_compacting;
        let wait = move |client: &slotwise::Client<()>| {
            test_servers::wait_until("it has compacted", || {
                client.folder_status().is_some_and(is_over)
            });
        };
        app.sessions.run(wait).await;

        // They are as `kill -9` would leave them.
        std::fs::create_dir(copy.path().join("sessions")).unwrap();
        for file in folder.path().join("sessions").read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), copy.path().join("sessions").join(file.file_name()))
                .unwrap();
        }
        let next = App::new(&Home::Folder(copy.path().into())).unwrap();
        assert_eq!(send(&next, "GET", "/users/7/prices/tea", &kept).await.0, 200);
        assert_eq!(send(&next, "GET", "/users/8/prices/tea", &revoked).await.0, 401);
    }

    #[tokio::test]
    #[ignore = "needs redis-server"]
    async fn two_instances_act_as_one() {
        let server = test_servers::Server::start();
        let apps = [(); 2].map(|()| App::new(&Home::Server(server.url())).unwrap());
        a_user_logs_in_is_limited_and_logs_out_everywhere(&apps[0], &apps[1]).await;
        assert_eq!(apps.iter().map(|app| app.prices.stats().unwrap().loads).sum::<u64>(), 1);
    }
}
