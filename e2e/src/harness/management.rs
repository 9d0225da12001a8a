use anyhow::{Result, ensure};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

/// RabbitMQ's management API. A path is its segments after `/api`, unescaped: `&["queues", "/", "a b"]`.
#[derive(Clone)]
pub struct Management {
    client: reqwest::Client,
    base: Url,
    username: String,
    password: String,
}

impl Management {
    pub fn new(url: &str, username: &str, password: &str) -> Self {
        Self {
            client: crate::http(),
            base: url.parse().expect("a management URL"),
            username: username.to_owned(),
            password: password.to_owned(),
        }
    }

    /// A request to finish by hand, with a query for example.
    pub fn request(&self, method: Method, path: &[&str]) -> reqwest::RequestBuilder {
        let mut url = self.base.clone();
        let mut segments = url.path_segments_mut().expect("an HTTP URL");
        segments.pop_if_empty().push("api").extend(path);
        drop(segments);
        let request = self.client.request(method, url);
        request.basic_auth(&self.username, Some(&self.password))
    }

    /// The answer's JSON, which is null if it has no body. Any status but a success is an error.
    pub async fn try_send(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<Value> {
        let mut request = self.request(method.clone(), path);
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{method} {path:?}: {status} {text}");
        if text.is_empty() {
            return Ok(Value::Null);
        }
        Ok(serde_json::from_str(&text)?)
    }

    pub async fn try_get(&self, path: &[&str]) -> Result<Value> {
        self.try_send(Method::GET, path, None).await
    }

    pub async fn get(&self, path: &[&str]) -> Value {
        self.try_get(path).await.unwrap()
    }

    pub async fn query<T: DeserializeOwned>(&self, path: &[&str], query: &str) -> reqwest::Result<T> {
        let (client, request) = self.request(Method::GET, path).build_split();
        let mut request = request?;
        request.url_mut().set_query(Some(query));
        client.execute(request).await?.error_for_status()?.json().await
    }

    pub async fn list(&self, path: &[&str]) -> Vec<Value> {
        serde_json::from_value(self.get(path).await).expect("a list")
    }

    pub async fn put(&self, path: &[&str], body: Value) {
        self.try_send(Method::PUT, path, Some(body)).await.unwrap();
    }

    pub async fn post(&self, path: &[&str], body: Value) -> Value {
        self.try_send(Method::POST, path, Some(body)).await.unwrap()
    }

    pub async fn delete(&self, path: &[&str]) {
        self.try_send(Method::DELETE, path, None).await.unwrap();
    }

    /// Without statistics, as the broker now and then answers 500 for those.
    pub async fn overview(&self) -> Value {
        self.query(&["overview"], "disable_stats=true").await.unwrap()
    }

    /// The broker's version, as in `[4, 2, 5]`, which compares in order.
    pub async fn version(&self) -> [u32; 3] {
        let overview = self.overview().await;
        let text = overview["rabbitmq_version"].as_str().expect("a version");
        let mut numbers = text.split(['.', '-', '+']).map(str::parse);
        std::array::from_fn(|_| numbers.next().and_then(Result::ok).expect("a version"))
    }
}
