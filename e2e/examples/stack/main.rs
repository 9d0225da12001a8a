//! Starts the local stack, does one job on it, and stops it.

mod demo;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use clap::Parser;
use e2e::{Broker, ControlPlane, Operator, Process, Scratch, Stack, Vhost, run_with_input};
use tokio::signal::unix::{SignalKind, signal};

/// A Kubernetes API server and a RabbitMQ broker on loopback, for as long as a job lasts.
#[derive(Parser)]
enum Job {
    /// Run a command with E2E_STACK set. If it is set already, that stack is used.
    Run {
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
    /// Keep the stack up for tests, which bring their own operators.
    Up,
    /// Keep the stack up, with an operator for all namespaces and a Secret to start from.
    Dev,
    /// Apply a sample, and show its messages retry and park.
    Demo,
}

struct Local {
    plane: ControlPlane,
    broker: Broker,
    description: PathBuf,
    _folder: Scratch,
}

impl Local {
    async fn start() -> Self {
        eprintln!("Starting Kubernetes and RabbitMQ on loopback...");
        let (plane, broker) = tokio::join!(ControlPlane::start(), Broker::start());
        let stack = Stack { cluster: plane.access.clone(), broker: broker.access.clone() };
        let folder = Scratch::new("stack");
        Self {
            plane,
            broker,
            description: folder.write("stack.json", serde_json::json!(stack).to_string()),
            _folder: folder,
        }
    }

    /// Starts an operator for all namespaces, and gives `default` a Secret for the vhost `/`.
    async fn serve(&self) -> (Operator, Vhost) {
        let cluster = &self.plane.access;
        let vhost = Vhost::new(&self.broker.access, "/");
        vhost.create().await;
        let secret = vhost.secret("rabbitmq", &[]).to_string();
        let mut create = cluster.command("kubectl");
        run_with_input(create.args(["create", "-f", "-"]), secret).await.success();
        let account = cluster.operator_kubeconfig.as_ref().expect("an installed ServiceAccount");
        let operator = Operator::new(account, None);
        operator.resync_often();
        operator.start(&[]).await;
        (operator, vhost)
    }

    async fn stay_up(&self, variable: &str) -> ExitCode {
        let broker = &self.broker.access;
        println!("Management:   {}, as {} with password {}", broker.management, broker.username, broker.password);
        println!("\nIn another terminal:");
        println!("  export KUBECONFIG={}", self.plane.access.kubeconfig.display());
        println!("  export {variable}");
        println!("  export PATH={}:$PATH", tool_folders());
        println!("\nCtrl-C stops everything.");
        std::future::pending().await
    }
}

/// Where kubectl and the plugin are, as a piece of PATH.
fn tool_folders() -> String {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let kubectl = std::env::split_paths(&path).find(|folder| folder.join("kubectl").exists());
    let built = std::env::current_exe().expect("the path of this program");
    let folders = kubectl.as_deref().into_iter().chain(built.ancestors().nth(2));
    std::env::join_paths(folders).expect("folders for PATH").display().to_string()
}

async fn run(words: &[String]) -> ExitCode {
    let mut command = Command::new(&words[0]);
    let local = match std::env::var_os(Stack::VARIABLE) {
        Some(_) => None,
        None => Some(Local::start().await),
    };
    if let Some(local) = &local {
        command.env(Stack::VARIABLE, &local.description);
    }
    let process = Process::spawn_unlogged(command.args(&words[1..]));
    loop {
        if let Some(status) = process.status() {
            return ExitCode::from(status.code().map_or(1, |code| code as u8));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn work(job: Job) -> ExitCode {
    match job {
        Job::Run { command } => run(&command).await,
        Job::Up => {
            let local = Local::start().await;
            let tests = format!("{}={}", Stack::VARIABLE, local.description.display());
            local.stay_up(&tests).await
        }
        Job::Demo => {
            let local = Local::start().await;
            let (_operator, vhost) = local.serve().await;
            demo::show(&local.plane.access, &vhost).await;
            ExitCode::SUCCESS
        }
        Job::Dev => {
            let local = Local::start().await;
            let (operator, vhost) = local.serve().await;
            println!("Operator log: {}", operator.log_path().display());
            local.stay_up(&format!("AMQP_URL={}", vhost.amqp_url())).await
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let job = Job::parse();
    let mut interrupt = signal(SignalKind::interrupt()).expect("a signal handler");
    let mut terminate = signal(SignalKind::terminate()).expect("a signal handler");
    // Dropping the job stops what it started, before the prompt comes back.
    tokio::select! {
        code = work(job) => code,
        _ = interrupt.recv() => ExitCode::from(130),
        _ = terminate.recv() => ExitCode::from(143),
    }
}
