//! Requests, each with a deadline and a bounded reply.

use std::{sync::Arc, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;

use super::{
    BrokerError, Endpoint,
    lists::{ParseError, Room},
    replies::{MAX_UNPARSED, Replies, Reply},
    transport::Transport,
    turns::Turns,
};
use crate::api::{Problem, Reason};

const READ_DEADLINE: Duration = Duration::from_secs(25);
/// A policy write takes seconds in a crowded vhost, and giving up on it would not stop the broker.
const WRITE_DEADLINE: Duration = Duration::from_secs(120);
pub(super) const SMALL_REPLY: usize = 1 << 20;
pub(super) const LIST_REPLY: usize = MAX_UNPARSED;
static REPLIES: Replies = Replies::new(MAX_UNPARSED);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Ok,
    Refused,
    Failed,
}

/// Lets the process count requests, and stop writes once it is no longer the leader.
pub trait Supervisor: Send + Sync {
    fn may_write(&self) -> bool {
        true
    }

    fn record(&self, _method: &Method, _outcome: Outcome) {}
}

pub struct Unsupervised;

impl Supervisor for Unsupervised {}

/// One vhost of one broker, as one user.
pub struct Broker {
    transport: Arc<Transport>,
    /// Each public operation takes one turn, so that no other work comes between its requests.
    pub(super) turns: Turns,
    pub(super) endpoint: Endpoint,
    pub(super) vhost: String,
    supervisor: Arc<dyn Supervisor>,
}

impl Broker {
    pub fn new(endpoint: &Endpoint, vhost: &str, supervisor: Arc<dyn Supervisor>) -> Result<Self, Problem> {
        let transport = Transport::to(endpoint)
            .map_err(|error| Reason::InvalidConnection.because(format!("The connection cannot be used: {error}.")))?;
        Ok(Self {
            transport,
            turns: Turns::at(&endpoint.url),
            endpoint: endpoint.clone(),
            vhost: vhost.into(),
            supervisor,
        })
    }

    /// `/api/<segments>?<query>`
    pub(super) fn request(&self, method: Method, segments: &[&str], query: &str) -> RequestBuilder {
        let path: String =
            segments.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, SEGMENT))).collect();
        let separator = if query.is_empty() { "" } else { "?" };
        self.transport
            .http
            .request(method.clone(), format!("{}api{path}{separator}{query}", self.transport.base))
            .basic_auth(&self.endpoint.username, Some(self.endpoint.password.expose_secret()))
            .timeout(if method == Method::GET { READ_DEADLINE } else { WRITE_DEADLINE })
    }

    /// For a short reply, and a `T` that holds no `Value`. `action` completes "could not …".
    pub(super) async fn json<T: DeserializeOwned>(
        &self,
        action: &str,
        request: RequestBuilder,
    ) -> Result<T, BrokerError> {
        let body =
            self.send(action, request, SMALL_REPLY).await?.take().ok_or_else(|| self.endpoint.out_of_room(action))?;
        Ok(serde_json::from_slice(&body).map_err(|_| self.endpoint.unparsable(action, ParseError::Malformed))?)
    }

    pub(super) fn items<T: DeserializeOwned>(
        &self,
        action: &str,
        list: Reply,
        room: &mut Room,
    ) -> Result<Vec<T>, Problem> {
        let body = list.take().ok_or_else(|| self.endpoint.out_of_room(action))?;
        room.parse(&body).map_err(|error| self.endpoint.unparsable(action, error))
    }

    pub(super) async fn send(
        &self,
        action: &str,
        request: RequestBuilder,
        limit: usize,
    ) -> Result<Reply<'static>, BrokerError> {
        let request = request.build().map_err(|error| self.endpoint.unreachable(action, error))?;
        let method = request.method().clone();
        if method != Method::GET && !self.supervisor.may_write() {
            return Err(Reason::Progressing.because("This replica is no longer the leader.").into());
        }
        let reply = match self.transport.http.execute(request).await {
            Ok(response) => self.read(action, response, limit).await,
            Err(error) => Err(self.endpoint.unreachable(action, error)),
        };
        let outcome = match &reply {
            Ok((status, _)) if status.is_success() => Outcome::Ok,
            Ok((status, _)) if status.is_client_error() => Outcome::Refused,
            _ => Outcome::Failed,
        };
        self.supervisor.record(&method, outcome);
        match reply? {
            (status, body) if status.is_success() => Ok(body),
            (status, body) => Err(self.endpoint.refusal(&self.vhost, action, status, &body.take().unwrap_or_default())),
        }
    }

    async fn read(
        &self,
        action: &str,
        mut response: Response,
        limit: usize,
    ) -> Result<(StatusCode, Reply<'static>), Problem> {
        let Self { endpoint, .. } = self;
        let status = response.status();
        let limit = if status.is_success() { limit } else { SMALL_REPLY };
        let no_room = || endpoint.out_of_room(action);
        let mut reply = REPLIES.begin(endpoint.url.authority().into());
        loop {
            let next = reply.wait_for(response.chunk()).await.ok_or_else(no_room)?;
            let Some(chunk) = next.map_err(|error| endpoint.unreachable(action, error))? else {
                return Ok((status, reply.complete()));
            };
            if reply.append(&chunk).ok_or_else(no_room)? > limit {
                return Err(endpoint.not_the_api(&format!("more than {} MiB", limit >> 20)));
            }
        }
    }
}
