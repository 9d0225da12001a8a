//! What a test works with: a namespace, a vhost, and the messages in it.

mod application;
mod chart;
mod management;
mod messages;
mod probes;
mod proxy;
mod relay;
mod resources;
mod test;
mod traffic;
mod vhost;

pub use application::{Account, Application, Running};
pub use chart::{NAMESPACED, helm_install, helm_install_from, helm_uninstall};
pub use management::Management;
pub use messages::{Consumer, Message, Publisher, field_table, with_headers};
pub use probes::{deliveries_until_parked, inventory};
pub use proxy::{Proxy, Request};
pub use relay::Relay;
pub use resources::{Event, condition, yaml};
pub use test::{Test, TestOptions};
pub use traffic::Traffic;
pub use vhost::Vhost;
