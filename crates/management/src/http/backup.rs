//! A consistent copy of all that is durable, streamed while clients are served.

use super::{Admin, App, Error, Reply, Result, Routes};
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream;
use leveret_store::Snapshot;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use utoipa_axum::routes;

/// No segment is deleted during a backup, so a client that has stopped reading must not keep it going.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const BACKUPS_MAX: usize = 4;

static TURNS: Semaphore = Semaphore::const_new(BACKUPS_MAX);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(download))
}

/// Copy all that is durable, as the stream of which `leveret backup` makes a data folder
#[utoipa::path(
    get,
    path = "/api/backup",
    responses((status = 200, description = "The stream", content_type = "application/octet-stream"))
)]
async fn download(admin: Admin) -> Reply {
    let busy = |_| Error::unavailable(format!("{BACKUPS_MAX} backups are already under way"));
    let turn = TURNS.try_acquire().map_err(busy)?;
    let (length, pieces) = snapshot(&admin.app).await?.into_backup();
    admin.log_change();
    let ((sender, mut receiver), runtime) = (mpsc::channel(2), Handle::current());
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        for piece in pieces {
            let has_failed = piece.as_ref().inspect_err(|error| tracing::error!("a backup failed: {error}")).is_err();
            if let Err(cause) = runtime.block_on(sender.send_timeout(piece, STALL_TIMEOUT)) {
                return tracing::warn!("a backup was given up, since its client stopped reading: {cause}");
            }
            if has_failed {
                return;
            }
        }
    });
    let headers = [(header::CONTENT_TYPE, "application/octet-stream"), (header::CACHE_CONTROL, "no-store")];
    let body = Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)));
    Ok((headers, [(header::CONTENT_LENGTH, length)], body).into_response())
}

async fn snapshot(app: &App) -> Result<Snapshot> {
    // An engine answers only under a lease, so after this no other leader has confirmed what the store here lacks.
    app.engine.change(|_| ()).await.ok_or_else(|| app.no_engine())?;
    let snapshot = match app.node.cluster.get() {
        Some(cluster) => cluster.snapshot().await,
        None => {
            let storage = app.node.snapshots.get().expect("a single node's storage starts before its listeners");
            storage.take().await.ok_or_else(Error::stopping)?
        }
    };
    snapshot.ok_or_else(|| Error::unavailable("the disk is too full for the checkpoint that a backup starts with"))
}
