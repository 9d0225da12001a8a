//! The operator, as a process.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};

use super::{Port, Process, Scratch};
use crate::{binary, http};

/// One replica, which keeps its port and its log through restarts. Clones control the same one.
#[derive(Clone)]
pub struct Operator(Arc<Replica>);

struct Replica {
    process: Mutex<Option<Arc<Process>>>,
    env: Mutex<Vec<(String, String)>>,
    resync_interval: Mutex<&'static str>,
    kubeconfig: PathBuf,
    namespace: Option<String>,
    port: Port,
    folder: Scratch,
}

impl Operator {
    /// An operator for one namespace, or for all. It does not run until it is started.
    pub fn new(kubeconfig: &Path, namespace: Option<&str>) -> Self {
        Self(Arc::new(Replica {
            process: Mutex::default(),
            env: Mutex::default(),
            resync_interval: Mutex::new("1h"),
            kubeconfig: kubeconfig.to_owned(),
            namespace: namespace.map(str::to_owned),
            port: Port::reserve(),
            folder: Scratch::new("operator"),
        }))
    }

    /// Sets an environment variable for every later start.
    pub fn set_env(&self, name: &str, value: &str) {
        self.0.env.lock().unwrap().push((name.into(), value.into()));
    }

    /// Has every later start resync every 2 s, unless its flags say otherwise.
    pub fn resync_often(&self) {
        *self.0.resync_interval.lock().unwrap() = "2s";
    }

    /// Kills it if it runs, starts it with these extra flags, and waits for `/readyz`.
    /// By default no resync comes during a test, as that would hide a change that failed to wake it.
    pub async fn start(&self, flags: &[&str]) {
        let process = self.spawn(flags);
        process.until("to be ready", || self.try_get("/readyz")).await;
    }

    /// [`Operator::start`] without the wait.
    pub fn spawn(&self, flags: &[&str]) -> Arc<Process> {
        self.kill();
        let mut command = Command::new(binary("retry-operator"));
        command.env("KUBECONFIG", &self.0.kubeconfig);
        command.envs(self.0.env.lock().unwrap().clone());
        command.arg(format!("--listen={}", self.0.port.address()));
        if let Some(namespace) = &self.0.namespace {
            command.args(["--namespace", namespace]);
        }
        if !flags.iter().any(|f| f.starts_with("--resync-interval")) {
            command.args(["--resync-interval", &self.0.resync_interval.lock().unwrap()]);
        }
        let process = Arc::new(Process::spawn(command.args(flags), &self.log_path()));
        *self.0.process.lock().unwrap() = Some(process.clone());
        process
    }

    /// Sends SIGTERM, and waits for it to end.
    pub async fn stop(&self) -> ExitStatus {
        let process = self.process();
        process.signal(libc::SIGTERM);
        process.ended().await
    }

    /// Sends SIGKILL, and returns once it is gone.
    pub fn kill(&self) {
        if let Some(process) = &*self.0.process.lock().unwrap() {
            process.kill();
        }
    }

    /// The latest process.
    pub fn process(&self) -> Arc<Process> {
        let process = self.0.process.lock().unwrap().clone();
        process.expect("a started operator")
    }

    /// Fails if the latest process has ever taken 128 MiB, which is half of what the chart allows it.
    pub fn assert_within_memory_limit(&self) {
        let peak = self.process().peak_memory() >> 20;
        println!("peak: {peak} MiB");
        assert!(peak < 128, "the operator took {peak} MiB");
    }

    pub fn log_path(&self) -> PathBuf {
        self.0.folder.join("operator.log")
    }

    /// All that it has logged, in every run.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    /// The body of a path such as `/healthz`, if the answer is a success.
    pub async fn try_get(&self, path: &str) -> reqwest::Result<String> {
        let response = http().get(self.0.port.url("http") + path).send().await?;
        response.error_for_status()?.text().await
    }

    pub async fn metrics(&self) -> String {
        self.try_get("/metrics").await.expect("/metrics")
    }

    /// The sum of the series of `name` that have these labels, or `None` if there is no such series.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let (found, rest) = series.split_once('{').unwrap_or((series, ""));
            let pairs: Vec<_> = rest.trim_end_matches('}').split(',').collect();
            let has = |(key, value): &(&str, &str)| pairs.contains(&&*format!("{key}={value:?}"));
            (found == name && labels.iter().all(has)).then(|| value.parse().expect("a number"))
        };
        let metrics = self.metrics().await;
        metrics.lines().filter_map(value).reduce(|a: f64, b| a + b)
    }
}
