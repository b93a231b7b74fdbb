//! Topic patterns as a trie of words.
//!
//! Matching walks every live branch at once, a word at a time, and holds each node at most once. So it costs at most
//! words × nodes, where backtracking through `#.#.#…` would be exponential.

use crate::catalog::routing::destinations::{Destinations, Stamp};
use crate::keys::{Destination, Map};
use slotmap::SlotMap;
use std::cell::RefCell;
use std::mem;

slotmap::new_key_type! { struct NodeKey; }

pub(crate) struct Trie {
    nodes: SlotMap<NodeKey, Node>,
    root: NodeKey,
    walk: RefCell<Walk>,
}

/// The scratch space of a match.
#[derive(Default)]
struct Walk {
    /// Rises with each word. A node that this number has reached is in `next` already.
    step: u64,
    live: Vec<NodeKey>,
    next: Vec<NodeKey>,
}

#[derive(Default)]
struct Node {
    words: Map<Box<[u8]>, NodeKey>,
    star: Option<NodeKey>,
    hash: Option<NodeKey>,
    /// The node stands for `#`, so it can swallow further words.
    is_hash: bool,
    destinations: Destinations,
    reached: Stamp,
}

impl Node {
    fn child(&self, word: &[u8]) -> Option<NodeKey> {
        match word {
            b"*" => self.star,
            b"#" => self.hash,
            _ => self.words.get(word).copied(),
        }
    }

    fn set_child(&mut self, word: &[u8], child: Option<NodeKey>) {
        match (word, child) {
            (b"*", _) => self.star = child,
            (b"#", _) => self.hash = child,
            (_, Some(child)) => drop(self.words.insert(word.into(), child)),
            (_, None) => drop(self.words.swap_remove(word)),
        }
    }

    fn is_unused(&self) -> bool {
        self.destinations.is_empty() && self.words.is_empty() && self.star.is_none() && self.hash.is_none()
    }
}

/// The empty key has no words, whereas `.` has two empty ones.
pub(crate) fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.').skip(usize::from(key.is_empty()))
}

impl Default for Trie {
    fn default() -> Self {
        let mut nodes = SlotMap::with_key();
        Self { root: nodes.insert(Node::default()), nodes, walk: RefCell::default() }
    }
}

impl Trie {
    pub fn add(&mut self, pattern: &[u8], destination: Destination) {
        let mut node = self.root;
        for word in words(pattern) {
            node = self.nodes[node].child(word).unwrap_or_else(|| {
                let child = self.nodes.insert(Node { is_hash: word == b"#", ..Node::default() });
                self.nodes[node].set_child(word, Some(child));
                child
            });
        }
        self.nodes[node].destinations.add(destination);
    }

    pub fn remove(&mut self, pattern: &[u8], destination: Destination) {
        let (mut node, mut path) = (self.root, Vec::new());
        for word in words(pattern) {
            path.push((node, word));
            node = self.nodes[node].child(word).expect("it was added");
        }
        self.nodes[node].destinations.remove(destination);
        while self.nodes[node].is_unused()
            && let Some((parent, word)) = path.pop()
        {
            self.nodes.remove(node);
            self.nodes[parent].set_child(word, None);
            node = parent;
        }
    }

    /// Returns how many nodes were visited. It gives up once they are more than `visits_max`.
    pub fn find(&self, key: &[u8], message: u64, visits_max: usize, found: &mut Vec<Destination>) -> usize {
        let (walk, mut visited) = (&mut *self.walk.borrow_mut(), 0);
        walk.advance();
        walk.enter(&self.nodes, Some(self.root));
        for word in words(key) {
            walk.advance();
            visited += walk.live.len();
            if visited > visits_max {
                return visited;
            }
            for index in 0..walk.live.len() {
                let key = walk.live[index];
                let node = &self.nodes[key];
                let children = [node.words.get(word).copied(), node.star, node.is_hash.then_some(key)];
                children.into_iter().for_each(|child| walk.enter(&self.nodes, child));
            }
        }
        walk.next.iter().for_each(|&node| self.nodes[node].destinations.append_to(found, message));
        visited
    }
}

impl Walk {
    fn advance(&mut self) {
        self.step += 1;
        mem::swap(&mut self.live, &mut self.next);
        self.next.clear();
    }

    /// Enters a node, and each `#` after it, since that can match no word at all.
    #[inline]
    fn enter(&mut self, nodes: &SlotMap<NodeKey, Node>, mut node: Option<NodeKey>) {
        while let Some(key) = node.filter(|&key| nodes[key].reached.mark(self.step)) {
            self.next.push(key);
            node = nodes[key].hash;
        }
    }
}
