//! The HTTP client for an endpoint. Logins that reach a broker in the same way share one, and with it its connections.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use reqwest::{
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use url::Url;

use super::{Endpoint, shared::Shared};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Below the broker's own idle timeout, so that no request meets a closing connection.
const IDLE: Duration = Duration::from_secs(4);

static TRANSPORTS: LazyLock<Shared<Vec<u8>, Transport>> = LazyLock::new(Shared::default);

pub(super) struct Transport {
    pub http: reqwest::Client,
    /// The endpoint's URL, with the host that TLS verifies.
    pub base: Url,
}

impl Transport {
    pub fn to(endpoint: &Endpoint) -> Result<Arc<Self>, String> {
        let route = endpoint.route_fingerprint();
        if let Some(transport) = TRANSPORTS.get(&route) {
            return Ok(transport);
        }
        let transport = Arc::new(Self::new(endpoint)?);
        Ok(TRANSPORTS.get_or(route, |_| true, || transport))
    }

    fn new(endpoint: &Endpoint) -> Result<Self, String> {
        let mut base = endpoint.url.clone();
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(endpoint.http_tls()?)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_DEADLINE)
            .pool_idle_timeout(IDLE)
            .user_agent(concat!("retry-topology/", env!("CARGO_PKG_VERSION")));
        if let Some(name) = endpoint.server_name.as_ref().filter(|_| base.scheme() == "https") {
            builder = builder.no_proxy().dns_resolver(Dial(base.host_str().unwrap_or_default().into()));
            base.set_host(Some(name)).map_err(|error| error.to_string())?;
        }
        if let Some(port) = endpoint.tunnel {
            builder = builder.no_proxy().dns_resolver(Dial("127.0.0.1".into()));
            base.set_port(Some(port)).map_err(|()| "its URL takes no port")?;
        }
        Ok(Self { http: builder.build().map_err(|error| error.to_string())?, base })
    }
}

/// Connects to this host, whatever the URL's is.
struct Dial(String);

impl Resolve for Dial {
    fn resolve(&self, _: Name) -> Resolving {
        let address = format!("{}:0", self.0);
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host(address).await?.collect();
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}
