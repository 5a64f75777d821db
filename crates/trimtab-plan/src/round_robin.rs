//! In which order are splits on outside servers read?
//!
//! Sources list their splits in key order, where neighbours often share a server. Read in that
//! order, a few servers would take the whole job's load while the others idle.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::num::NonZeroUsize;

/// The order in which to start splits, given the server of each: a permutation of their positions.
///
/// Splits without a server come first. Then every server gets one split, and each server's other
/// splits are spaced evenly over the rest of the order. So equally busy servers take strict turns,
/// and the busiest one's surplus does not clump at the end. One server's splits keep their order.
///
/// No sizes are needed, and the result must not be sorted by any.
///
/// ```
/// let servers = [Some("a"), Some("a"), Some("a"), Some("b"), Some("b"), None];
/// assert_eq!(trimtab_plan::round_robin::dispatch_order(servers), [5, 0, 3, 1, 4, 2]);
/// ```
pub fn dispatch_order<'a>(servers: impl IntoIterator<Item = Option<&'a str>>) -> Vec<usize> {
    let mut order = Vec::new();
    let mut numbers = HashMap::new();
    let mut queues: Vec<Vec<usize>> = Vec::new();
    for (split, server) in servers.into_iter().enumerate() {
        let Some(server) = identity(server) else {
            order.push(split);
            continue;
        };
        let number = *numbers.entry(server).or_insert(queues.len());
        queues.resize_with(numbers.len(), Vec::new);
        queues[number].push(split);
    }
    queues.sort_by_key(|queue| Reverse(queue.len()));
    order.extend(queues.iter().map(|queue| queue[0]));
    let mut spaced = Vec::new();
    for rest in queues.iter().map(|queue| &queue[1..]) {
        let moment = |turn: usize| (turn as f64 + 0.5) / rest.len() as f64;
        spaced.extend(rest.iter().enumerate().map(|(turn, &split)| (moment(turn), split)));
    }
    spaced.sort_by(|a, b| a.0.total_cmp(&b.0));
    order.extend(spaced.into_iter().map(|(_, split)| split));
    order
}

/// Counts the reads in progress on each server, and keeps them under a cap.
///
/// A split without a server is never held back.
#[derive(Clone, Debug, Default)]
pub struct ReadCounts {
    reading: HashMap<String, usize>,
}

impl ReadCounts {
    /// How many reads have started on the server and not finished.
    pub fn reading(&self, server: Option<&str>) -> usize {
        identity(server).and_then(|server| self.reading.get(&*server).copied()).unwrap_or(0)
    }

    /// Whether one more read stays within `cap`, which may differ from job to job.
    pub fn has_room(&self, server: Option<&str>, cap: NonZeroUsize) -> bool {
        self.reading(server) < cap.get()
    }

    /// Counts a read if there is room for it, and says whether there was.
    #[must_use]
    pub fn try_start(&mut self, server: Option<&str>, cap: NonZeroUsize) -> bool {
        let has_room = self.has_room(server, cap);
        if has_room && let Some(server) = identity(server) {
            *self.reading.entry(server.into_owned()).or_default() += 1;
        }
        has_room
    }

    /// Call once for each started read, however it ended.
    pub fn finish(&mut self, server: Option<&str>) {
        if let Some(server) = identity(server)
            && let Some(count) = self.reading.get_mut(&*server)
        {
            *count -= 1;
            if *count == 0 {
                self.reading.remove(&*server);
            }
        }
    }
}

/// Case does not tell servers apart, and a blank name is no name.
fn identity(server: Option<&str>) -> Option<Cow<'_, str>> {
    let server = server.map(str::trim).filter(|server| !server.is_empty())?;
    Some(if server.bytes().any(|byte| byte.is_ascii_uppercase()) {
        server.to_ascii_lowercase().into()
    } else {
        server.into()
    })
}
