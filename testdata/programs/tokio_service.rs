//! A tokio service on loopback, with its own client. It answers each line `ID` with `ID squared`.
//!
//! Two requests are slow, each in its own way, and one is carried from thread to thread.

use std::pin::Pin;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tracing::{Instrument, info, info_span};

pub const REQUESTS: u64 = 40;
/// Its query waits.
pub const WAITS: u64 = 11;
/// Its rendering blocks its thread.
pub const BLOCKS: u64 = 22;
/// Its first poll is on a thread of its own.
pub const MOVES: u64 = 33;
pub const DELAY: Duration = Duration::from_millis(300);

async fn handle(id: u64) -> String {
    let query = async {
        tokio::task::yield_now().await;
        if id == WAITS {
            info!(target: "service", id, table = "users", "cache miss");
            tokio::time::sleep(DELAY).await;
        }
        id * id
    };
    let square = query
        .instrument(info_span!(target: "service", "query"))
        .await;
    info_span!(target: "service", "render").in_scope(|| {
        if id == BLOCKS {
            std::thread::sleep(DELAY);
        }
        format!("{square}\n")
    })
}

/// Whether tokio moves a task is up to chance, so this one is moved by hand.
fn poll_elsewhere(future: Pin<&mut (impl Future + Send)>) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut context = std::task::Context::from_waker(std::task::Waker::noop());
            assert!(future.poll(&mut context).is_pending());
        });
    });
}

async fn serve(stream: TcpStream) {
    let mut stream = BufReader::new(stream);
    let mut line = String::new();
    stream.read_line(&mut line).await.unwrap();
    let id: u64 = line.trim().parse().unwrap();
    let mut request = Box::pin(handle(id).instrument(info_span!(target: "service", "handle", id)));
    if id == MOVES {
        poll_elsewhere(request.as_mut());
    }
    let answer = request.await;
    stream.write_all(answer.as_bytes()).await.unwrap();
}

pub fn run() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream));
            }
        });
        for id in 0..REQUESTS {
            let mut stream = BufReader::new(TcpStream::connect(address).await.unwrap());
            stream
                .write_all(format!("{id}\n").as_bytes())
                .await
                .unwrap();
            let mut answer = String::new();
            stream.read_line(&mut answer).await.unwrap();
            assert_eq!(answer, format!("{}\n", id * id));
        }
    });
}

/// On a single worker, one task blocks the thread while another is ready.
pub fn starve() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime.block_on(async {
        let hog = async { std::thread::sleep(DELAY) };
        tokio::spawn(hog.instrument(info_span!(target: "service", "compact")));
        let victim = async {}.instrument(info_span!(target: "service", "ping"));
        tokio::spawn(victim).await.unwrap();
    });
}
