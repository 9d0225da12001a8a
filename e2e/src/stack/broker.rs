//! RabbitMQ nodes.

use std::process::Command;
use std::sync::Arc;

use super::slot::Slot;
use super::{BrokerAccess, Identity, Port, Process, Scratch, random_hex};
use crate::{eventually, run};

/// Every Erlang VM stays on loopback, leaves epmd to us, and sleeps when idle.
const ERLANG_FLAGS: &str = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} \
                            +sbwt none +sbwtdcpu none +sbwtdio none";

/// What a broker has beyond the defaults and the management plugin.
#[derive(Clone, Default)]
pub struct BrokerOptions {
    config: Vec<String>,
    plugins: Vec<String>,
    path_prefix: String,
    tls: Option<Identity>,
    client_authority: Option<String>,
}

impl BrokerOptions {
    /// Adds a line to rabbitmq.conf.
    pub fn config(mut self, line: &str) -> Self {
        self.config.push(line.to_owned());
        self
    }

    pub fn plugin(mut self, name: &str) -> Self {
        self.plugins.push(name.to_owned());
        self
    }

    pub fn without_statistics(self) -> Self {
        self.config("management_agent.disable_metrics_collector = true").config("management.disable_stats = true")
    }

    /// Serves the management API under a path such as `/rabbit`.
    pub fn path_prefix(mut self, prefix: &str) -> Self {
        self.path_prefix = prefix.to_owned();
        self.config(&format!("management.path_prefix = {prefix}"))
    }

    /// Adds HTTPS and AMQPS listeners. The plain ones stay, for the test's own use.
    pub fn tls(mut self, identity: &Identity) -> Self {
        self.tls = Some(identity.clone());
        self
    }

    /// Makes the TLS listeners demand a client certificate from this authority, given in PEM.
    pub fn client_authority(mut self, certificate: &str) -> Self {
        self.client_authority = Some(certificate.to_owned());
        self
    }

    pub async fn start(self) -> Broker {
        let [broker] = self.start_cluster().await;
        broker
    }

    /// Starts `N` nodes, and waits until they have formed one cluster.
    pub async fn start_cluster<const N: usize>(mut self) -> [Broker; N] {
        let shared = Arc::new(Shared::start().await);
        if N > 1 {
            self = self.config("cluster_formation.peer_discovery_backend = classic_config");
            for index in 0..N {
                let key = format!("cluster_formation.classic_config.nodes.{index}");
                self = self.config(&format!("{key} = {}", node_name(index)));
            }
        }
        let mut brokers: [_; N] = std::array::from_fn(|index| Broker::new(index, &self, &shared));
        futures::future::join_all(brokers.iter_mut().map(Broker::restart)).await;
        if N > 1 {
            let api = brokers[0].access.api();
            // The list can answer 500 while a node is joining. A vhost starts only on the nodes that are running.
            let running = |nodes: serde_json::Value| (0..N).all(|index| nodes[index]["running"] == true);
            let formed = async || api.try_get(&["nodes"]).await.is_ok_and(running);
            eventually("the nodes to form a cluster", formed).await;
        }
        brokers
    }
}

/// What the nodes of a cluster have in common.
struct Shared {
    _epmd: Process,
    epmd_port: Port,
    cookie: String,
    password: String,
    _slot: Slot,
}

impl Shared {
    async fn start() -> Self {
        let slot = Slot::take().await;
        let port = Port::reserve();
        let flags = ["-address", "127.0.0.1", "-port", &port.to_string()];
        let epmd = Process::spawn(Command::new("epmd").args(flags), "/dev/null".as_ref());
        let connect = || tokio::net::TcpStream::connect(port.address());
        epmd.until("to listen", connect).await;
        Self { _epmd: epmd, epmd_port: port, cookie: random_hex(16), password: random_hex(12), _slot: slot }
    }
}

fn node_name(index: usize) -> String {
    format!("rabbit{index}@localhost")
}

/// One node. It keeps its ports through every restart.
pub struct Broker {
    pub access: BrokerAccess,
    /// The Erlang node name, as in a queue's `leader`.
    pub node: String,
    /// Read at each start, so a change takes effect with [`Broker::restart`].
    pub options: BrokerOptions,
    process: Option<Process>,
    amqp: Port,
    amqps: Port,
    http: Port,
    https: Port,
    distribution: Port,
    folder: Scratch,
    shared: Arc<Shared>,
}

impl Broker {
    pub async fn start() -> Self {
        Self::options().start().await
    }

    pub fn options() -> BrokerOptions {
        BrokerOptions::default()
    }

    fn new(index: usize, options: &BrokerOptions, shared: &Arc<Shared>) -> Self {
        let (amqp, http) = (Port::reserve(), Port::reserve());
        let folder = Scratch::new("rabbitmq");
        let cookie = folder.write(".erlang.cookie", &shared.cookie);
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
        std::fs::set_permissions(cookie, private).expect("our own file");
        Self {
            access: BrokerAccess {
                management: http.url("http") + &options.path_prefix,
                amqp: amqp.url("amqp"),
                in_cluster: None,
                username: "admin".to_owned(),
                password: shared.password.clone(),
            },
            node: node_name(index),
            options: options.clone(),
            process: None,
            amqp,
            amqps: Port::reserve(),
            http,
            https: Port::reserve(),
            distribution: Port::reserve(),
            folder,
            shared: shared.clone(),
        }
    }

    /// The management URL of a broker with [`BrokerOptions::tls`].
    pub fn https_url(&self) -> String {
        self.https.url("https") + &self.options.path_prefix
    }

    pub fn amqps_url(&self) -> String {
        self.amqps.url("amqps")
    }

    /// The Erlang VM.
    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("a started broker")
    }

    /// Kills the node with SIGKILL.
    pub fn kill(&self) {
        self.process().kill();
    }

    /// Stops the node in its tracks: connections stay open, and nothing is answered.
    pub fn freeze(&self) {
        self.process().signal(libc::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.process().signal(libc::SIGCONT);
    }

    /// Kills the node if it runs, and starts it again with its data.
    pub async fn restart(&mut self) {
        self.process = None;
        self.write_config();
        let log = self.folder.join("rabbitmq.log");
        self.process = Some(Process::spawn(&mut self.command("rabbitmq-server"), &log));
        let api = self.access.api();
        let ready = async || {
            tokio::net::TcpStream::connect(self.amqp.address()).await?;
            api.try_get(&["vhosts"]).await
        };
        self.process().until("to be ready", ready).await;
    }

    /// Replaces the node by an empty one.
    pub async fn wipe(&mut self) {
        self.kill();
        std::fs::remove_dir_all(self.folder.join("data")).expect("the node's data");
        self.restart().await;
    }

    /// Runs a tool such as `rabbitmqctl` on this node, and returns its output.
    pub async fn tool(&self, program: &str, args: &[&str]) -> String {
        let mut command = tokio::process::Command::from(self.command(program));
        run(command.args(args)).await.success()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("LANG", "C.UTF-8")
            .env("HOME", self.folder.path())
            .env("ERL_AFLAGS", ERLANG_FLAGS)
            .env("ERL_CRASH_DUMP_SECONDS", "0")
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.shared.epmd_port.to_string())
            .env("RABBITMQ_NODENAME", &self.node)
            .env("RABBITMQ_DIST_PORT", self.distribution.to_string())
            .env("RABBITMQ_CONFIG_FILE", self.folder.join("rabbitmq.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", self.folder.join("plugins"))
            .env("RABBITMQ_MNESIA_BASE", self.folder.join("data"))
            .env("RABBITMQ_LOG_BASE", self.folder.path())
            .env("RABBITMQ_LOGS", "-")
            .env("RABBITMQ_SCHEDULER_BIND_TYPE", "u")
            // The start script then becomes the VM, so that our signals reach it.
            .env("RUNNING_UNDER_SYSTEMD", "true");
        command
    }

    fn write_config(&self) {
        let mut lines = vec![
            format!("listeners.tcp.1 = {}", self.amqp.address()),
            "management.tcp.ip = 127.0.0.1".to_owned(),
            format!("management.tcp.port = {}", self.http),
            format!("default_user = {}", self.access.username),
            format!("default_pass = {}", self.access.password),
        ];
        if let Some(identity) = &self.options.tls {
            lines.extend(self.tls_config(identity));
        }
        lines.extend_from_slice(&self.options.config);
        self.folder.write("rabbitmq.conf", lines.join("\n") + "\n");

        let mut plugins = self.options.plugins.clone();
        plugins.push("rabbitmq_management".to_owned());
        let plugins = format!("[{}].", plugins.join(","));
        self.folder.write("plugins", plugins);
    }

    fn tls_config(&self, identity: &Identity) -> Vec<String> {
        let mut lines = vec![
            format!("listeners.ssl.1 = {}", self.amqps.address()),
            "management.ssl.ip = 127.0.0.1".to_owned(),
            format!("management.ssl.port = {}", self.https),
        ];
        let clients = self.options.client_authority.as_ref();
        let files = [
            ("certfile", &identity.certificate),
            ("keyfile", &identity.key),
            ("cacertfile", clients.unwrap_or(&identity.authority)),
        ];
        for listener in ["ssl_options", "management.ssl"] {
            for (key, pem) in files {
                let path = self.folder.write(key, pem);
                lines.push(format!("{listener}.{key} = {}", path.display()));
            }
            let verify = clients.map_or("verify_none", |_| "verify_peer");
            let required = clients.is_some();
            lines.push(format!("{listener}.verify = {verify}"));
            lines.push(format!("{listener}.fail_if_no_peer_cert = {required}"));
        }
        lines
    }
}
