//! The routes that the page calls.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use septum_policy::text::escape;
use septum_run::store::{RunDir, Store};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::activity::Activity;
use crate::runs::Canvass;
use crate::{changes, runs, timeline};

pub struct App {
    pub store: Store,
    pub canvass: Canvass,
    /// The runs whose logs have a record of this dashboard reading them.
    read: Mutex<HashSet<String>>,
    activities: Mutex<HashMap<String, Arc<Mutex<Activity>>>>,
}

type Handler<Input> = fn(&App, &RunDir, Input) -> Result<Value>;
/// The query of a route that takes none.
#[derive(serde::Deserialize)]
pub struct Nothing {}

pub fn routes(store: Store) -> Router {
    let list = async |State(app): State<Arc<App>>, Query(query)| {
        answer(move || runs::list(&app, &query)).await
    };
    let (canvass, read, activities) = Default::default();
    Router::new()
        .route("/runs", get(list))
        .route("/runs/{id}", reading(runs::status).merge(acting(runs::act)))
        .route("/runs/{id}/protection", reading(runs::protection))
        .route("/runs/{id}/audit", reading(runs::audit))
        .route("/runs/{id}/activity", reading(activity))
        .route("/runs/{id}/records", reading(timeline::page))
        .route("/runs/{id}/record", reading(timeline::record))
        .route("/runs/{id}/changes", reading(changes::list).merge(acting(changes::act)))
        .route("/runs/{id}/patch", reading(changes::patch))
        .with_state(Arc::new(App { store, canvass, read, activities }))
}

impl App {
    /// The path of the run's log, once the log says that it is being read.
    pub fn log_of(&self, run: &RunDir) -> Result<std::path::PathBuf> {
        let mut read = self.read.lock();
        if !read.contains(run.id()) {
            run.record_read("dashboard")?;
            read.insert(run.id().to_owned());
        }
        Ok(run.log_path())
    }
}

fn activity(app: &App, run: &RunDir, _: Nothing) -> Result<Value> {
    let activity = app.activities.lock().entry(run.id().to_owned()).or_default().clone();
    let mut activity = activity.lock();
    activity.catch_up(&app.log_of(run)?)?;
    Ok(json!(*activity))
}

type Route = axum::routing::MethodRouter<Arc<App>>;

fn reading<Input: DeserializeOwned + Send + 'static>(handler: Handler<Input>) -> Route {
    get(move |State(app), Path(id), Query(input)| about_run(app, id, handler, input))
}

fn acting<Input: DeserializeOwned + Send + 'static>(handler: Handler<Input>) -> Route {
    post(move |State(app), Path(id), Json(input)| about_run(app, id, handler, input))
}

async fn about_run<Input: Send + 'static>(
    app: Arc<App>,
    id: String,
    handler: Handler<Input>,
    input: Input,
) -> Response {
    answer(move || handler(&app, &app.store.get(&id)?, input)).await
}

/// Does blocking work aside. Every answer leaves through here, and so is fit to be shown.
async fn answer(work: impl FnOnce() -> Result<Value> + Send + 'static) -> Response {
    let done = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    match done {
        Ok(value) => Json(visible(value)).into_response(),
        Err(error) => {
            (StatusCode::CONFLICT, escape(&format!("{error:#}")).into_owned()).into_response()
        }
    }
}

/// The page keeps text from becoming markup; this keeps it from hiding or reordering other text.
fn visible(value: Value) -> Value {
    match value {
        Value::String(text) => escape(&text).into(),
        Value::Array(items) => items.into_iter().map(visible).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, value)| (escape(&name).into_owned(), visible(value)))
            .collect(),
        other => other,
    }
}
