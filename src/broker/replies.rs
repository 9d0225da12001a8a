//! Memory for the replies that are being read, or that wait to be parsed.
//!
//! It is bounded however many servers send endless ones, and no reader waits for another: when it runs out, the server
//! that takes the most loses its longest reply. Waiting would let a server that stalls hold up every other.

use std::{collections::BTreeMap, sync::Mutex};

use tokio::sync::oneshot;

/// For all replies together, and so for any one.
pub(super) const MAX_UNPARSED: usize = 32 << 20;
/// A connection reads ahead into buffers that double as the reply goes on, up to about this in all.
const CONNECTION_BUFFERS: usize = 1 << 20;

pub(super) struct Replies {
    capacity: usize,
    state: Mutex<State>,
}

struct State {
    bodies: BTreeMap<u64, Body>,
    used: usize,
    begun: u64,
}

struct Body {
    server: String,
    bytes: Vec<u8>,
    is_complete: bool,
    /// Dropping it tells the reader.
    _kept: oneshot::Sender<()>,
}

impl Body {
    fn cost(&self) -> usize {
        let buffers = if self.is_complete { 0 } else { (3 * self.bytes.len()).min(CONNECTION_BUFFERS) };
        self.bytes.len() + buffers
    }
}

impl State {
    fn remove(&mut self, id: u64) -> Option<Vec<u8>> {
        self.bodies.remove(&id).inspect(|body| self.used -= body.cost()).map(|body| body.bytes)
    }

    fn next_to_drop(&self) -> Option<u64> {
        let mut by_server = BTreeMap::<&str, usize>::new();
        for body in self.bodies.values() {
            *by_server.entry(&body.server).or_default() += body.cost();
        }
        self.bodies.iter().max_by_key(|(_, body)| (by_server[body.server.as_str()], body.cost())).map(|(id, _)| *id)
    }
}

impl Replies {
    pub const fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::new(State { bodies: BTreeMap::new(), used: 0, begun: 0 }) }
    }

    pub fn begin(&self, server: String) -> Reply<'_> {
        let (_kept, dropped) = oneshot::channel();
        let mut state = self.state.lock().unwrap();
        state.begun += 1;
        let id = state.begun;
        state.bodies.insert(id, Body { server, bytes: Vec::new(), is_complete: false, _kept });
        Reply { replies: self, id, dropped }
    }
}

/// Its methods return `None` once it has been dropped to make room.
pub(super) struct Reply<'a> {
    replies: &'a Replies,
    id: u64,
    dropped: oneshot::Receiver<()>,
}

impl Reply<'_> {
    /// Returns the length so far.
    pub fn append(&self, chunk: &[u8]) -> Option<usize> {
        let state = &mut *self.replies.state.lock().unwrap();
        let body = state.bodies.get_mut(&self.id)?;
        state.used -= body.cost();
        body.bytes.extend_from_slice(chunk);
        state.used += body.cost();
        while state.used > self.replies.capacity {
            state.remove(state.next_to_drop()?);
        }
        state.bodies.get(&self.id).map(|body| body.bytes.len())
    }

    /// From now on only the body itself takes room.
    pub fn complete(self) -> Self {
        {
            let State { bodies, used, .. } = &mut *self.replies.state.lock().unwrap();
            if let Some(body) = bodies.get_mut(&self.id) {
                *used -= body.cost() - body.bytes.len();
                body.bytes.shrink_to_fit();
                body.is_complete = true;
            }
        }
        self
    }

    /// Waits for `more` only while the reply is kept, so that a stalled connection is closed along with it.
    pub async fn wait_for<T>(&mut self, more: impl Future<Output = T>) -> Option<T> {
        tokio::select! { more = more => Some(more), _ = &mut self.dropped => None }
    }

    pub fn take(&self) -> Option<Vec<u8>> {
        self.replies.state.lock().unwrap().remove(self.id)
    }
}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        self.take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Short replies cost four times their length while they are being read.
    fn room_for(bytes: usize) -> Replies {
        Replies::new(4 * bytes)
    }

    #[tokio::test]
    async fn the_longest_reply_makes_room_even_while_it_is_stalled() {
        let replies = room_for(10);
        let [mut longest, long, short] = ["a", "b", "c"].map(|server| replies.begin(server.into()));
        assert_eq!(longest.append(b"123456"), Some(6));
        assert_eq!(long.append(b"1234"), Some(4));

        assert_eq!(short.append(b"12"), Some(2));
        assert_eq!(longest.wait_for(std::future::pending::<()>()).await, None);
        assert_eq!(longest.append(b"7"), None);
        assert_eq!([longest.take(), long.take(), short.take()], [None, Some(b"1234".into()), Some(b"12".into())]);
    }

    #[test]
    fn many_short_replies_of_one_server_do_not_push_out_a_longer_one_of_another() {
        let replies = room_for(10);
        let flood = [(); 5].map(|()| replies.begin("flood".into()));
        flood.iter().for_each(|reply| assert_eq!(reply.append(b"12"), Some(2)));
        assert_eq!(replies.begin("broker".into()).append(b"1234"), Some(4));
    }

    #[test]
    fn complete_replies_take_only_their_length() {
        let replies = Replies::new(20);
        let read =
            || Some(replies.begin("a".into())).filter(|reply| reply.append(b"12").is_some()).map(Reply::complete);
        assert!([(); 7].map(|()| read()).into_iter().all(|reply| reply.and_then(|reply| reply.take()).is_some()));
    }

    #[test]
    fn a_reply_gives_its_room_back_however_it_ends() {
        let replies = room_for(4);
        assert_eq!(replies.begin("a".into()).append(b"12345"), None);
        assert_eq!(replies.begin("a".into()).append(b"12"), Some(2));
        assert_eq!(replies.begin("a".into()).append(b"1234"), Some(4));
    }
}
