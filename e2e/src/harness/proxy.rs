//! A recording proxy in front of a real management API.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use url::{Position, Url};

use crate::Port;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// As it was sent: escaped, and with its query.
    pub path: String,
    pub body: String,
}

/// It runs on the test's runtime, so it answers only while the test awaits something.
pub struct Proxy {
    /// A second management URL for the same broker.
    pub url: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
    _port: Port,
}

struct Shared {
    origin: String,
    client: reqwest::Client,
    requests: Mutex<Vec<Request>>,
    /// Each request that is under way holds a clone.
    under_way: Arc<()>,
    most_at_once: AtomicUsize,
    hanging: watch::Sender<bool>,
    hangs_at: Mutex<Option<Rule<bool>>>,
    answers: Mutex<Option<Rule<Answer>>>,
    trap: Mutex<Option<Trap>>,
}

type Answer = Option<(u16, Value)>;
type Rule<T> = Box<dyn Fn(&Request) -> T + Send>;

struct Trap {
    to_admit: usize,
    to_finish: usize,
    hook: Box<dyn FnOnce() + Send>,
}

impl Proxy {
    pub async fn start(management_url: &str) -> Self {
        let upstream: Url = management_url.parse().expect("a management URL");
        let shared = Arc::new(Shared {
            origin: upstream[..Position::BeforePath].to_owned(),
            client: crate::http(),
            requests: Mutex::default(),
            under_way: Arc::default(),
            most_at_once: AtomicUsize::new(0),
            hanging: watch::Sender::new(false),
            hangs_at: Mutex::default(),
            answers: Mutex::default(),
            trap: Mutex::default(),
        });
        let port = Port::reserve();
        let listener = TcpListener::bind(port.address()).await.expect("our port");
        let router = axum::Router::new().fallback(handle).with_state(shared.clone());
        let serve = async { axum::serve(listener, router).await.expect("a server") };
        Self {
            url: port.url("http") + upstream.path().trim_end_matches('/'),
            shared,
            server: tokio::spawn(serve),
            _port: port,
        }
    }

    /// Every request since the last [`Proxy::clear`], in the order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn reads(&self) -> Vec<Request> {
        let requests = self.requests().into_iter();
        requests.filter(|r| r.method.is_safe()).collect()
    }

    pub fn writes(&self) -> Vec<Request> {
        let requests = self.requests().into_iter();
        requests.filter(|r| !r.method.is_safe()).collect()
    }

    /// The most requests that have been under way at one time.
    pub fn most_at_once(&self) -> usize {
        self.shared.most_at_once.load(Relaxed)
    }

    pub fn clear(&self) {
        self.shared.requests.lock().unwrap().clear();
    }

    /// Holds requests, unanswered, until [`Proxy::resume`].
    pub fn hang(&self) {
        self.shared.hanging.send_replace(true);
    }

    /// [`Proxy::hang`], from the first such request on.
    pub fn hang_at(&self, is_first: impl Fn(&Request) -> bool + Send + 'static) {
        *self.shared.hangs_at.lock().unwrap() = Some(Box::new(is_first));
    }

    /// Answers in the broker's place, with a status and a body, wherever `answer` gives them.
    pub fn answer(&self, answer: impl Fn(&Request) -> Answer + Send + 'static) {
        *self.shared.answers.lock().unwrap() = Some(Box::new(answer));
    }

    pub fn resume(&self) {
        self.shared.hanging.send_replace(false);
    }

    /// Runs `hook` when the broker has answered `count` more writes, and before the client hears of the last.
    /// Further writes that arrive before then never reach the broker. This replaces any earlier hook.
    pub fn after_writes(&self, count: usize, hook: impl FnOnce() + Send + 'static) {
        assert!(count > 0, "a hook needs a write to follow");
        *self.shared.trap.lock().unwrap() = Some(Trap { to_admit: count, to_finish: count, hook: Box::new(hook) });
    }

    /// Forgets a hook that has not run.
    pub fn disarm(&self) {
        *self.shared.trap.lock().unwrap() = None;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Open connections outlive the listener, and must not reach the broker either.
        self.hang();
        self.server.abort();
    }
}

impl Shared {
    /// Whether a write may go on, or `None` if no hook is counting.
    fn admit(&self) -> Option<bool> {
        let mut trap = self.trap.lock().unwrap();
        let left = &mut trap.as_mut()?.to_admit;
        let admitted = *left > 0;
        *left = left.saturating_sub(1);
        Some(admitted)
    }

    fn finish(&self) {
        let sprung = self.trap.lock().unwrap().take_if(|trap| {
            trap.to_finish -= 1;
            trap.to_finish == 0
        });
        if let Some(trap) = sprung {
            (trap.hook)();
        }
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request =
        Request { method: method.clone(), path: uri.to_string(), body: String::from_utf8_lossy(&body).into_owned() };
    if shared.hangs_at.lock().unwrap().take_if(|is_first| is_first(&request)).is_some() {
        shared.hanging.send_replace(true);
    }
    let answer = shared.answers.lock().unwrap().as_ref().and_then(|answer| answer(&request));
    shared.requests.lock().unwrap().push(request);
    if let Some((status, body)) = answer {
        return (StatusCode::from_u16(status).expect("a status"), body.to_string()).into_response();
    }
    let this = shared.under_way.clone();
    shared.most_at_once.fetch_max(Arc::strong_count(&this) - 1, Relaxed);
    let _ = shared.hanging.subscribe().wait_for(|hanging| !hanging).await;
    let admitted = (!method.is_safe()).then(|| shared.admit()).flatten();
    if admitted == Some(false) {
        return std::future::pending().await;
    }
    let request = shared.client.request(method, format!("{}{uri}", shared.origin));
    let answer = forward(request.headers(headers).body(body)).await;
    if admitted.is_some() {
        shared.finish();
    }
    answer.unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string()).into_response())
}

async fn forward(request: reqwest::RequestBuilder) -> reqwest::Result<Response> {
    let answer = request.send().await?;
    let (status, headers) = (answer.status(), answer.headers().clone());
    Ok((status, headers, Body::from(answer.bytes().await?)).into_response())
}
