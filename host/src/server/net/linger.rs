//! Closes a connection whose client may still be sending.
//!
//! Closing a socket with unread bytes resets it, and a client that writes its whole body before it
//! reads would see a broken pipe in place of our answer.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// A client that is silent for this long is taken to have sent all that it will.
const SILENCE: Duration = Duration::from_secs(2);

/// Ends our side, and discards what arrives until the client ends its own, or for `limit`.
pub(super) async fn linger(mut stream: TcpStream, limit: Duration) {
    let discard = async {
        stream.shutdown().await.ok();
        let mut unwanted = vec![0; 16 << 10];
        while let Ok(Ok(1..)) = timeout(SILENCE, stream.read(&mut unwanted)).await {}
    };
    timeout(limit, discard).await.ok();
}
