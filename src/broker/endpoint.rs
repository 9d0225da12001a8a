//! Where a broker is, and how to log in.

use ring::digest::{Context, SHA256};
use rustls::ClientConfig;
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::{TlsParts, tls};

const EXAMPLE: &str = "such as http://rabbitmq:15672";

/// A connection as a Secret gives it.
#[derive(Clone, Debug, Default)]
pub struct EndpointParts {
    /// Not yet known to be free of credentials.
    pub uri: SecretString,
    pub username: String,
    pub password: SecretString,
    pub server_name: Option<String>,
    pub tls: TlsParts,
    pub amqp_uri: Option<SecretString>,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The management UI's root, ending in a slash. It holds no credentials, so it may be shown.
    pub url: Url,
    /// The name to verify in the broker's certificate, if it is not the URL's host.
    pub server_name: Option<String>,
    pub username: String,
    pub password: SecretString,
    pub tls: TlsParts,
    /// Only the CLI speaks AMQP.
    pub amqp_uri: Option<SecretString>,
    /// A port on loopback that leads to the URL's host and port. Only the CLI port-forwards.
    pub tunnel: Option<u16>,
}

impl Endpoint {
    /// Errors name the key at fault, and never quote it.
    pub fn new(parts: EndpointParts) -> Result<Self, String> {
        let EndpointParts { uri, username, password, server_name, tls, amqp_uri } = parts;
        if server_name.as_deref().is_some_and(|name| !matches!(Host::parse(name), Ok(Host::Domain(_)))) {
            return Err("serverName must be a DNS name, without a port".into());
        }
        let endpoint = Self {
            url: management_url(&with_scheme(uri.expose_secret(), password.expose_secret()))?,
            server_name,
            username,
            password,
            tls,
            amqp_uri,
            tunnel: None,
        };
        endpoint.http_tls()?;
        Ok(endpoint)
    }

    pub(super) fn http_tls(&self) -> Result<ClientConfig, String> {
        if self.url.scheme() == "https" { self.tls.config() } else { Ok(tls::trusting_nothing()) }
    }

    /// Equal for endpoints that can share what they read.
    pub fn fingerprint(&self) -> Vec<u8> {
        digest([&self.route_fingerprint(), self.username.as_bytes(), self.password.expose_secret().as_bytes()])
    }

    /// Equal for endpoints that can share a connection, whoever they log in as.
    pub(super) fn route_fingerprint(&self) -> Vec<u8> {
        let tunnel = self.tunnel.unwrap_or_default().to_be_bytes();
        digest(self.route().into_iter().map(str::as_bytes).chain([&tunnel[..]]))
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        let amqp_uri = self.amqp_uri.as_ref().map_or("", ExposeSecret::expose_secret);
        self.route().into_iter().chain([&self.username, self.password.expose_secret(), amqp_uri]).map(str::len).sum()
    }

    fn route(&self) -> [&str; 6] {
        let TlsParts { ca, extends_system_roots, certificate, key } = &self.tls;
        let parts = [
            Some(self.url.as_str()),
            self.server_name.as_deref(),
            ca.as_deref(),
            extends_system_roots.then_some("system"),
            certificate.as_deref(),
            key.as_ref().map(ExposeSecret::expose_secret),
        ];
        parts.map(Option::unwrap_or_default)
    }
}

fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(&part.len().to_be_bytes());
        digest.update(part);
    }
    digest.finish().as_ref().to_vec()
}

/// The messaging topology operator reads an address without a scheme as `http://`, so its Secrets may have none.
fn with_scheme(text: &str, password: &str) -> String {
    let authority = text.trim().split('/').next().unwrap_or_default();
    let (host, port) = authority.rsplit_once(':').unwrap_or((authority, "80"));
    // The URL is shown, so a password under the wrong key must not pass for a host.
    if text.contains("://") || port.is_empty() || host == password {
        return text.into();
    }
    let scheme = if ["443", "15671"].contains(&port) { "https" } else { "http" };
    format!("{scheme}://{}", text.trim())
}

fn management_url(text: &str) -> Result<Url, String> {
    let no_scheme = || format!("uri must start with http:// or https://, {EXAMPLE}");
    let mut url = Url::parse(text).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => no_scheme(),
        _ => format!("uri is not a URL ({error}); give the management URL, {EXAMPLE}"),
    })?;
    match url.scheme() {
        "http" | "https" => {}
        scheme @ ("amqp" | "amqps") => {
            return Err(format!(
                "uri is an {scheme}:// URL; give the management URL, {EXAMPLE}, and put this one in amqpUri"
            ));
        }
        _ => return Err(no_scheme()),
    }
    // By the text, as a password with a slash in it is parsed as part of the path.
    if text.contains('@') || url.query().is_some() {
        return Err("uri must have no credentials and no query; use the keys username and password".into());
    }
    // A URL copied from the management UI ends in `#/`.
    url.set_fragment(None);
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_taken_as_people_paste_it() {
        for text in
            ["http://mq:15672/ui", "http://mq:15672/ui/", " http://mq:15672/ui//\r\n", "HTTP://mq:15672/ui/#/queues"]
        {
            assert_eq!(management_url(text).unwrap().as_str(), "http://mq:15672/ui/", "{text:?}");
        }
    }

    #[test]
    fn an_address_without_a_scheme_is_http_unless_its_port_is_for_tls() {
        let cases = [
            ("mq:15672", "http://mq:15672/"),
            ("mq.example.com/ui", "http://mq.example.com/ui/"),
            ("[::1]:15672", "http://[::1]:15672/"),
            ("http-gateway:8080", "http://http-gateway:8080/"),
            (" mq:15671/ui", "https://mq:15671/ui/"),
            ("mq:443", "https://mq/"),
        ];
        for (text, url) in cases {
            assert_eq!(management_url(&with_scheme(text, "hunter2")).unwrap().as_str(), url);
        }
    }

    #[test]
    fn a_wrong_url_is_explained_without_being_quoted() {
        let cases = [
            ("amqps://app:hunter2@mq", "amqps://"),
            ("http://app:/hunter2@mq", "no credentials"),
            ("http://app:hunter2@mq", "no credentials"),
            ("http://mq/?token=hunter2", "no query"),
            ("hunter2:15672", "must start with http://"),
            ("app:hunter2@mq:15672", "no credentials"),
            ("app:hunter2", "invalid port"),
            ("hunter2", "must start with http://"),
            ("http://mq:hunter2", "invalid port"),
        ];
        for (text, cause) in cases {
            let error = management_url(&with_scheme(text, "hunter2")).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
