//! The page's files, served as they were written.

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed!(
    "index.html" "icon.svg" "base.css" "layout.css" "panels.css" "main.js" "api.js" "dom.js"
    "format.js" "runs.js" "approvals.js" "run.js" "tiles.js" "timeline.js" "activity.js"
    "changes.js" "patch.js" "leases.js" "protection.js"
);

pub fn routes() -> Router {
    Router::new()
        .route("/", get(async || file("index.html")))
        .route("/{name}", get(async |Path(name): Path<String>| file(&name)))
}

fn file(name: &str) -> Response {
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match FILES.iter().find(|(known, _)| *known == name) {
        Some((_, content)) => ([(header::CONTENT_TYPE, media_type)], *content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
