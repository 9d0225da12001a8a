//! Where a vhost is reached over AMQP.

use std::{io, sync::Arc};

use amq_protocol::uri::{AMQPScheme, AMQPUri, AMQPUserInfo};
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use url::Url;

use super::error::AmqpError;
use crate::broker::Endpoint;

pub struct Address {
    pub(super) uri: AMQPUri,
    /// With the name to verify in the broker's certificate.
    tls: Option<(TlsConnector, ServerName<'static>)>,
    /// A port on loopback that leads to the host and port.
    pub tunnel: Option<u16>,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Address {
    /// `amqpUri`, or else the management host at the standard port. Errors never quote it, as it may hold a password.
    pub fn of(endpoint: &Endpoint, vhost: &str) -> Result<Self, AmqpError> {
        let scheme = if endpoint.url.scheme() == "https" { "amqps" } else { "amqp" };
        let derived = format!("{scheme}://{}", endpoint.url.host_str().unwrap_or_default());
        let text = endpoint.amqp_uri.as_ref().map_or(derived.as_str(), |uri| uri.expose_secret().trim());
        let has_login = Url::parse(text).map_err(|_| AmqpError::InvalidUri)?.password().is_some();
        let mut uri: AMQPUri = text.parse().map_err(|_| AmqpError::InvalidUri)?;
        if !has_login {
            let (username, password) = (endpoint.username.clone(), endpoint.password.expose_secret().into());
            uri.authority.userinfo = AMQPUserInfo { username, password };
        }
        uri.vhost = vhost.into();
        uri.authority.host = uri.authority.host.trim_matches(['[', ']']).into();
        let tls = match uri.scheme {
            AMQPScheme::AMQP => None,
            AMQPScheme::AMQPS => {
                let config = endpoint.tls.config().map_err(AmqpError::InvalidTls)?;
                let name = endpoint.server_name.as_ref().unwrap_or(&uri.authority.host).clone();
                Some((Arc::new(config).into(), name.try_into().map_err(|_| AmqpError::InvalidUri)?))
            }
        };
        Ok(Self { uri, tls, tunnel: None })
    }

    pub fn host(&self) -> &str {
        &self.uri.authority.host
    }

    pub fn port(&self) -> u16 {
        self.uri.authority.port
    }

    pub(super) async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let stream =
            TcpStream::connect(self.tunnel.map_or((self.host(), self.port()), |port| ("127.0.0.1", port))).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((tls, name)) => Box::new(tls.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::broker::EndpointParts;

    fn of(uri: &str, amqp_uri: Option<&str>) -> Result<String, AmqpError> {
        let parts = EndpointParts { uri: uri.into(), amqp_uri: amqp_uri.map(Into::into), ..EndpointParts::default() };
        let endpoint = Endpoint::new(EndpointParts { username: "app".into(), ..parts }).unwrap();
        let AMQPUri { scheme, authority: at, vhost, .. } = Address::of(&endpoint, "team/a")?.uri;
        Ok(format!("{scheme:?} {} {}:{} {vhost}", at.userinfo.username, at.host, at.port))
    }

    #[test]
    fn tls_on_the_management_port_means_tls_for_messages() {
        assert_eq!(of("http://mq:15672/ui", None).unwrap(), "AMQP app mq:5672 team/a");
        assert_eq!(of("https://mq", None).unwrap(), "AMQPS app mq:5671 team/a");
    }

    #[test]
    fn amqp_uri_sets_the_address_and_may_set_the_login_but_never_the_vhost() {
        assert_eq!(of("http://mq", Some("amqps://other:1/v")).unwrap(), "AMQPS app other:1 team/a");
        assert_eq!(of("http://mq", Some("amqp://me:secret@other")).unwrap(), "AMQP me other:5672 team/a");
        assert!(!of("http://mq", Some("http://me:hunter2@other")).unwrap_err().to_string().contains("hunter2"));
    }
}
