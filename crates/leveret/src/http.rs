//! The HTTP listener.

use crate::serve::EngineHandle;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

pub fn router(engine: EngineHandle) -> Router {
    Router::new().route("/health", get(health)).route("/api/health/checks/alarms", get(health)).with_state(engine)
}

/// Passes if the engine answers, and takes publishes.
async fn health(State(engine): State<EngineHandle>) -> (StatusCode, Json<Value>) {
    let trouble = engine.call(|engine| engine.alarm().map(String::from)).await;
    match trouble.unwrap_or_else(|| Some("the broker is stopping".into())) {
        None => (StatusCode::OK, Json(json!({"status": "ok"}))),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "failed", "reason": reason}))),
    }
}
