//! Ctrl-C, which first asks for a clean stop.

use tokio_util::sync::CancellationToken;

use super::output::note;

/// A token that the first signal cancels. Once it is cancelled, a signal ends the process.
pub fn on_signal() -> CancellationToken {
    let token = CancellationToken::new();
    let stop = token.clone();
    let handler = move || {
        if stop.is_cancelled() {
            std::process::exit(130);
        }
        stop.cancel();
        note("Stopping. Press Ctrl-C again to quit at once; nothing is lost either way.");
    };
    // Without a handler a signal still ends the process, and the broker takes back what it held.
    let _ = ctrlc::set_handler(handler);
    token
}
