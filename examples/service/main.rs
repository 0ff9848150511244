//! An axum service with sessions and a rate limiter in front of a slow source.
//!
//! ```text
//! cargo run --example service                    # one instance, which keeps ./service-data
//! cargo run --example service -- ADDRESS URL     # one of several, which share a server
//! cargo run --example service -- two             # the redis-server on PATH, and two instances
//!
//! token=$(curl -sX POST localhost:3000/users/7/sessions)    # a real one would check a password
//! curl -H "Authorization: Bearer $token" localhost:3001/users/7/prices/tea
//! curl -H "Authorization: Bearer $token" -X DELETE localhost:3000/users/7/sessions
//! ```

mod app;

use std::{env, error::Error, process::Command};

use app::{App, Home};

/// Ctrl-C stops all three processes.
fn run_two() -> Result<(), Box<dyn Error>> {
    let (server, program) = (test_servers::Server::start(), env::current_exe()?);
    let start = |address: &str| Command::new(&program).args([address, &server.url()]).spawn();
    let instances = [start("127.0.0.1:3000")?, start("127.0.0.1:3001")?];
    for mut instance in instances {
        instance.wait()?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (address, url) =
        (env::args().nth(1).unwrap_or("127.0.0.1:3000".into()), env::args().nth(2));
    if address == "two" {
        return run_two();
    }
    let app = App::new(&url.map_or(Home::Folder("service-data".into()), Home::Server))?;
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.router()).await?)
}
