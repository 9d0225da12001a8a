//! What differs on a terminal: questions, progress, colour and a first screenful.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::{FromRawFd, OwnedFd},
    ptr::{null, null_mut},
    sync::Arc,
};

use e2e::{Test, binary, in_time};
use tokio::sync::Notify;

use super::{PARKED, orders};

async fn on_terminal(t: &Test, line: &str, typed: &str, no_color: &str) -> String {
    answering(t, line, no_color, async || typed).await
}

/// Runs the plugin on a pseudo-terminal, types the answer if it asks, and returns all that it showed.
pub async fn answering<'a>(t: &Test, line: &str, no_color: &str, answer: impl AsyncFnOnce() -> &'a str) -> String {
    let (mut near, mut far) = (0, 0);
    let size = libc::winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: openpty fills both descriptors, which nothing else owns.
    let (near, far) = unsafe {
        assert_eq!(libc::openpty(&mut near, &mut far, null_mut(), null(), &size), 0);
        (File::from_raw_fd(near), OwnedFd::from_raw_fd(far))
    };
    let (mut keys, asked) = (near.try_clone().unwrap(), Arc::new(Notify::new()));
    let mut command = t.command(binary("kubectl-retry"));
    command.args(line.split(' ')).env("TERM", "xterm").env_remove("NO_COLOR");
    command.envs(Some(("NO_COLOR", no_color)).filter(|_| !no_color.is_empty()));
    let end = || far.try_clone().unwrap();
    let mut child = command.stdin(end()).stdout(end()).stderr(end()).kill_on_drop(true).spawn().unwrap();
    // Other tests' children may inherit the far end, so a mark stands in for its closing.
    let asks = asked.clone();
    let screen = tokio::task::spawn_blocking(move || {
        let mut shown = Vec::new();
        for byte in std::io::BufReader::new(near).bytes().map_while(Result::ok).take_while(|byte| *byte != 0) {
            shown.push(byte);
            if shown.ends_with(b"[y/N]") {
                asks.notify_one();
            }
        }
        String::from_utf8_lossy(&shown).into_owned()
    });
    tokio::select! {
        () = asked.notified() => keys.write_all(answer().await.as_bytes()).unwrap(),
        _ = in_time(line, child.wait()) => {}
    }
    in_time(line, child.wait()).await.unwrap();
    File::from(far).write_all(&[0]).unwrap();
    screen.await.unwrap()
}

#[tokio::test]
async fn it_asks_first_and_takes_only_yes_for_a_yes() {
    let t = orders().await;
    t.vhost.publish("orders.park", "a", 0..3).await;
    t.vhost.publish("orders.park", "b", 3..5).await;
    for answer in ["\n", "no\n", "\x04"] {
        let screen = on_terminal(&t, "purge orders", answer, "").await;
        assert!(
            screen.contains("Delete 5 messages from \"orders.parked\"? [y/N]")
                && screen.contains("nothing was changed"),
            "{screen}"
        );
    }
    assert_eq!(t.vhost.count(PARKED).await, 5);
    let screen = on_terminal(&t, "replay orders --routing-key b --rate 2", "y\n", "").await;
    assert!(
        screen.contains("Replay 2 messages") && screen.contains("/5, ") && screen.contains("Replayed 2"),
        "{screen}"
    );
    assert_eq!(t.vhost.count(PARKED).await, 3);
}

#[tokio::test]
async fn a_purge_deletes_only_what_was_agreed_to() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..5).await;
    let more_arrive = async || {
        t.vhost.publish("orders.park", "", 5..10).await;
        "y\n"
    };
    assert!(answering(&t, "purge orders", "", more_arrive).await.contains("Deleted 5"));

    let others_take_their_place = async || {
        super::retry(&t, "replay orders --yes").await.success();
        t.vhost.publish("orders.park", "", 10..12).await;
        "y\n"
    };
    let screen = answering(&t, "purge orders", "", others_take_their_place).await;
    assert!(screen.contains("Deleted 0") && screen.contains("Another 5 had left"), "{screen}");
    assert_eq!(super::peek(&t, "").await, [10, 11]);
}

#[tokio::test]
async fn peek_shows_a_screenful_and_says_so() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..30).await;
    let screen = on_terminal(&t, "peek orders", "", "").await;
    assert_eq!(screen.matches("Id:").count(), 20);
    assert!(screen.contains("Showed 20 of 30 messages"), "{screen}");
    assert_eq!(super::retry(&t, "peek orders").await.success().matches("Id:").count(), 30);
}

#[tokio::test]
async fn colour_obeys_no_color() {
    let t = orders().await;
    assert!(on_terminal(&t, "status orders", "", "").await.contains('\x1b'));
    assert!(!on_terminal(&t, "status orders", "", "1").await.contains('\x1b'));
}
