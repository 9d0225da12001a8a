//! A vhost and its objects, seen by an administrator.

use std::sync::Arc;

use lapin::{Channel, Connection, ConnectionProperties};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{BrokerAccess, Management, in_time, random_hex};

/// A vhost, and a `policymaker` with rights on it alone.
///
/// A `kind` is a word of the management API: `queues`, `exchanges`, `bindings`, `policies` or
/// `operator-policies`.
#[derive(Clone)]
pub struct Vhost {
    pub name: String,
    pub username: String,
    pub password: String,
    pub broker: BrokerAccess,
    /// The whole management API.
    pub api: Management,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl Vhost {
    /// Names a vhost and a user. Neither exists before [`Vhost::create`].
    pub fn new(broker: &BrokerAccess, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            username: format!("user-{}", random_hex(4)),
            password: random_hex(12),
            broker: broker.clone(),
            api: broker.api(),
            connection: Arc::default(),
        }
    }

    /// The same vhost, reached through another node of the cluster.
    pub fn through(&self, node: &BrokerAccess) -> Self {
        Self { username: self.username.clone(), password: self.password.clone(), ..Self::new(node, &self.name) }
    }

    /// Creates the vhost and its user, as is needed again after the broker is wiped.
    pub async fn create(&self) {
        self.api.put(&["vhosts", &self.name], json!({})).await;
        let user = json!({"password": self.password, "tags": "policymaker"});
        self.api.put(&["users", &self.username], user).await;
        for user in [&self.username, &self.broker.username] {
            let all = json!({"configure": ".*", "write": ".*", "read": ".*"});
            self.put("permissions", user, all).await;
        }
    }

    /// Removes whatever is left of the vhost and its user.
    pub(super) async fn remove(&self) {
        for path in [["vhosts", &self.name], ["users", &self.username]] {
            let _ = self.api.try_send(Method::DELETE, &path, None).await;
        }
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.api.list(&[kind, &self.name]).await
    }

    /// The queues as their leaders report them now. Only the counts lag.
    pub async fn try_live_queues(&self) -> reqwest::Result<Vec<Value>> {
        self.api.query(&["queues", &self.name], "disable_stats=true&enable_queue_totals=true").await
    }

    /// The sorted names of all objects of a kind, less the broker's built-in exchanges.
    pub async fn names(&self, kind: &str) -> Vec<String> {
        let objects = self.list(kind).await;
        let names = objects.iter().filter_map(|object| object["name"].as_str());
        let names = names.filter(|name| !name.is_empty() && !name.starts_with("amq."));
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.sort();
        names
    }

    /// One object. A queue's counts and effective policy lag by seconds here; see [`Vhost::count`].
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.api.get(&[kind, &self.name, name]).await
    }

    pub async fn put(&self, kind: &str, name: &str, body: Value) {
        self.api.put(&[kind, &self.name, name], body).await;
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        self.api.delete(&[kind, &self.name, name]).await;
    }

    /// Declares a durable queue of type `quorum` or `classic`.
    pub async fn declare_queue(&self, name: &str, queue_type: &str) {
        let queue = json!({"durable": true, "arguments": {"x-queue-type": queue_type}});
        self.put("queues", name, queue).await;
    }

    pub async fn declare_exchange(&self, name: &str, exchange_type: &str) {
        let exchange = json!({"durable": true, "type": exchange_type});
        self.put("exchanges", name, exchange).await;
    }

    pub async fn bind(&self, exchange: &str, queue: &str, routing_key: &str) {
        let path = ["bindings", &self.name, "e", exchange, "q", queue];
        let binding = json!({"routing_key": routing_key});
        self.api.post(&path, binding).await;
    }

    /// Deletes a binding, given as `list("bindings")` has it.
    pub async fn unbind(&self, binding: &Value) {
        let [source, kind, destination, key] = ["source", "destination_type", "destination", "properties_key"]
            .map(|field| binding[field].as_str().expect("a binding"));
        let path = ["bindings", &self.name, "e", source, &kind[..1], destination, key];
        self.api.delete(&path).await;
    }

    /// The URL that an application would connect with, as the vhost's own user.
    pub fn amqp_url(&self) -> String {
        self.amqp_url_of(&self.username, &self.password)
    }

    fn amqp_url_of(&self, username: &str, password: &str) -> String {
        let mut url: url::Url = self.broker.amqp.parse().expect("an AMQP URL");
        url.set_username(username).expect("a URL with a host");
        url.set_password(Some(password)).expect("a URL with a host");
        url.path_segments_mut().expect("a path").push(&self.name);
        url.into()
    }

    /// A connection of the caller's own.
    pub async fn try_connect(&self) -> lapin::Result<Connection> {
        let url = self.amqp_url_of(&self.broker.username, &self.broker.password);
        let connect = Connection::connect(&url, ConnectionProperties::default());
        in_time("an AMQP connection", connect).await
    }

    /// A new channel, on a connection that is made again if the broker has dropped it.
    pub async fn try_channel(&self) -> lapin::Result<Channel> {
        let mut connection = self.connection.lock().await;
        if let Some(open) = &*connection
            && let Ok(channel) = in_time("a channel", open.create_channel()).await
        {
            return Ok(channel);
        }
        let fresh = connection.insert(self.try_connect().await?);
        in_time("a channel", fresh.create_channel()).await
    }

    pub async fn channel(&self) -> Channel {
        self.try_channel().await.expect("an AMQP channel")
    }
}
