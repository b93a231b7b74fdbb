//! A consistent copy of all that is durable, streamed while clients are served.

use crate::http::{Admin, App, Error, Operation, Reply, Result};
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream;
use leveret_server::NoSnapshot;
use leveret_store::Snapshot;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};

/// No segment is deleted during a backup, so a client that has stopped reading must not keep it going.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const BACKUPS_MAX: usize = 4;

static PERMITS: Semaphore = Semaphore::const_new(BACKUPS_MAX);

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/backup", download)
            .summary("Copy all that is durable, as the stream of which `leveret backup` makes a data folder")
            .streams("The stream"),
    ]
}

async fn download(admin: Admin) -> Reply {
    let busy = |_| Error::unavailable(format!("{BACKUPS_MAX} backups are already under way"));
    let permit = PERMITS.try_acquire().map_err(busy)?;
    let (length, pieces) = snapshot(&admin.app).await?.into_backup();
    admin.log_change();
    let ((sender, mut receiver), runtime) = (mpsc::channel(2), Handle::current());
    tokio::task::spawn_blocking(move || {
        let _permit = permit;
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
    // An engine answers only while it holds the lease. So once it has, this node's store has all that was confirmed.
    app.change(|_| ()).await?;
    let snapshot = match app.node.cluster.get() {
        Some(cluster) => cluster.snapshot().await.ok_or(NoSnapshot::DiskFull),
        None => {
            let storage = app.node.snapshots.get().expect("a single node's storage starts before its listeners");
            storage.take().await
        }
    };
    snapshot.map_err(|cause| match cause {
        NoSnapshot::Stopping => Error::stopping(),
        NoSnapshot::DiskFull => Error::unavailable("the disk is too full for the checkpoint that a backup starts with"),
    })
}
