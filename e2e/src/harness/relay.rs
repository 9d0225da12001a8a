//! The network between an operator and the API server, which a test can break.

use std::path::{Path, PathBuf};

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::{Port, Scratch, yaml};

/// It passes TLS through, and runs on the test's runtime.
pub struct Relay {
    /// The given kubeconfig, with the relay as its server.
    pub kubeconfig: PathBuf,
    is_open: watch::Sender<bool>,
    silenced: watch::Sender<()>,
    server: JoinHandle<()>,
    _port: Port,
    _folder: Scratch,
}

impl Relay {
    pub async fn start(kubeconfig: &Path) -> Self {
        let (port, folder) = (Port::reserve(), Scratch::new("relay"));
        let mut config = yaml(std::fs::read_to_string(kubeconfig).expect("a kubeconfig"));
        let server = std::mem::replace(&mut config["clusters"][0]["cluster"]["server"], port.url("https").into());
        let upstream = server.as_str().and_then(|url| url.strip_prefix("https://")).expect("a server").to_owned();
        let listener = TcpListener::bind(port.address()).await.expect("our port");
        let (is_open, silenced) = (watch::Sender::new(true), watch::Sender::new(()));
        let (open, silence) = (is_open.clone(), silenced.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(pass(client, upstream.clone(), open.subscribe(), silence.subscribe()));
            }
        });
        let kubeconfig = folder.write("kubeconfig", config.to_string());
        Self { kubeconfig, is_open, silenced, server, _port: port, _folder: folder }
    }

    /// Closes every connection, and each new one until [`Relay::restore`].
    pub fn cut(&self) {
        self.is_open.send_replace(false);
    }

    pub fn restore(&self) {
        self.is_open.send_replace(true);
    }

    /// The connections that are open now stay open, but carry nothing ever again. New ones work.
    pub fn silence(&self) {
        self.silenced.send_replace(());
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn pass(
    mut client: TcpStream,
    upstream: String,
    mut open: watch::Receiver<bool>,
    mut silence: watch::Receiver<()>,
) {
    let Ok(mut server) = TcpStream::connect(upstream).await else { return };
    tokio::select! {
        biased;
        _ = open.wait_for(|is_open| !is_open) => return,
        _ = silence.changed() => {}
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    std::future::pending().await
}
