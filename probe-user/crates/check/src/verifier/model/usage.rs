//! Which values of a checkpoint the code after it uses, and of which it needs the exact bounds.
//!
//! This stands for the verifier's liveness marks and its precision backtracking. Each value has a
//! node, whose parents are the nodes of what it was computed from. A checkpoint gives each value a
//! new node, so that a mark on one of those comes from code after the checkpoint.

use foldhash::HashMap;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Node(u32);

impl Node {
    /// Of a value that was computed from nothing that a checkpoint has.
    pub const NONE: Self = Self(0);
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Use {
    Unused,
    Read,
    Precise,
}

pub struct Usage {
    parents: Vec<[Node; 2]>,
    uses: Vec<Use>,
    /// The parents that a node gained when a loop came round to it.
    loop_parents: HashMap<Node, Vec<Node>>,
    pending: Vec<Node>,
}

impl Usage {
    pub fn new() -> Self {
        Self {
            parents: vec![[Node::NONE; 2]],
            uses: vec![Use::Precise],
            loop_parents: HashMap::default(),
            pending: Vec::new(),
        }
    }

    pub fn node_count(&self) -> usize {
        self.uses.len()
    }

    pub fn of(&self, node: Node) -> Use {
        self.uses[node.0 as usize]
    }

    pub fn child(&mut self, parents: [Node; 2]) -> Node {
        self.parents.push(parents);
        self.uses.push(Use::Unused);
        Node(self.uses.len() as u32 - 1)
    }

    /// Returns the node of a value that is computed from both.
    pub fn join(&mut self, first: Node, second: Node) -> Node {
        match (first, second) {
            (node, Node::NONE) | (Node::NONE, node) => node,
            _ if first == second => first,
            _ => self.child([first, second]),
        }
    }

    /// Has `parent` share all uses of `node`, even those that are found later.
    pub fn add_parent(&mut self, node: Node, parent: Node) {
        if self.of(parent) != Use::Precise && self.of(node) != Use::Precise {
            self.loop_parents.entry(node).or_default().push(parent);
        }
        self.mark(parent, self.of(node));
    }

    pub fn mark(&mut self, node: Node, level: Use) {
        if self.of(node) >= level {
            return;
        }
        self.pending.push(node);
        while let Some(node) = self.pending.pop() {
            if self.of(node) < level {
                self.uses[node.0 as usize] = level;
                self.pending.extend(self.parents[node.0 as usize]);
                (self.pending).extend(self.loop_parents.get(&node).into_iter().flatten());
            }
        }
    }
}
