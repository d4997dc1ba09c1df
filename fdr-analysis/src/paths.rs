//! Gives each distinct call path a small number.

/// A set of call paths, each a node in a tree.
///
/// Nodes count up from [`Self::ROOT`] in the order in which they are first asked for, so a parent
/// is always below its children, and data about nodes fits a plain vector.
///
/// The hash table holds only node numbers. That makes a node 16 to 32 bytes, half of what a map
/// from keys would take, and a hit two loads.
#[derive(Clone, Debug)]
pub(crate) struct Paths {
    /// Each node's parent and function, as [`key`] packs them.
    keys: Vec<u64>,
    /// A power of two of them, probed in a row. The root is nobody's child, so it marks a free one.
    slots: Vec<u32>,
    /// Takes a hash down to a slot.
    shift: u32,
}

#[inline]
fn key(parent: u32, function: u32) -> u64 {
    u64::from(parent) << 32 | u64::from(function)
}

impl Default for Paths {
    fn default() -> Self {
        Self::new()
    }
}

impl Paths {
    /// The empty path. It is its own parent, and its function is 0.
    pub(crate) const ROOT: u32 = 0;

    /// Only the root.
    pub(crate) fn new() -> Self {
        Self {
            keys: vec![0],
            slots: vec![Self::ROOT; 16],
            shift: u64::BITS - 4,
        }
    }

    /// The node for a call of `function` in `parent`. If it is new, it is the last one.
    #[inline]
    pub(crate) fn child(&mut self, parent: u32, function: u32) -> u32 {
        let key = key(parent, function);
        self.find(key).unwrap_or_else(|slot| self.add(key, slot))
    }

    /// The node for a call of `function` in `parent`, if there is one.
    #[inline]
    pub(crate) fn get(&self, parent: u32, function: u32) -> Option<u32> {
        self.find(key(parent, function)).ok()
    }

    /// The path without its innermost function.
    #[inline]
    pub(crate) fn parent(&self, node: u32) -> u32 {
        (self.keys[node as usize] >> 32) as u32
    }

    /// The path's innermost function.
    #[inline]
    pub(crate) fn function(&self, node: u32) -> u32 {
        self.keys[node as usize] as u32
    }

    /// The number of nodes, with the root.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    /// The node's functions, outermost first.
    pub(crate) fn path(&self, mut node: u32) -> Vec<u32> {
        let mut path = Vec::new();
        while node != Self::ROOT {
            path.push(self.function(node));
            node = self.parent(node);
        }
        path.reverse();
        path
    }

    /// Adds the paths of `other`, and returns what each of its nodes is here.
    pub(crate) fn merge(&mut self, other: &Self) -> Vec<u32> {
        let mut here = Vec::with_capacity(other.len());
        here.push(Self::ROOT);
        for node in 1..other.len() as u32 {
            here.push(self.child(here[other.parent(node) as usize], other.function(node)));
        }
        here
    }

    /// The node with this key, or else the free slot where it belongs.
    #[inline]
    fn find(&self, key: u64) -> Result<u32, usize> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        // One product alone would crowd together the keys of some regular trees.
        let product = key.wrapping_mul(GOLDEN_RATIO);
        let mut slot =
            ((product ^ product >> 32).wrapping_mul(GOLDEN_RATIO) >> self.shift) as usize;
        loop {
            match self.slots[slot] {
                Self::ROOT => return Err(slot),
                node if self.keys[node as usize] == key => return Ok(node),
                _ => slot = (slot + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[cold]
    fn add(&mut self, key: u64, slot: usize) -> u32 {
        let node = self.len() as u32;
        self.keys.push(key);
        self.slots[slot] = node;
        // A small table can afford to be nearly empty, so that the first probe hits.
        let slots_per_node = if self.slots.len() < 1 << 17 { 8 } else { 2 };
        if self.len() * slots_per_node > self.slots.len() {
            self.slots = vec![Self::ROOT; self.slots.len() * 2];
            self.shift -= 1;
            for node in 1..self.len() {
                if let Err(slot) = self.find(self.keys[node]) {
                    self.slots[slot] = node as u32;
                }
            }
        }
        node
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn grown(seed: u64, steps: usize) -> Paths {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut paths, mut known) = (Paths::new(), HashMap::new());
        for _ in 0..steps {
            let parent = random.u32(..paths.len() as u32);
            let function = [0, 1, 1 << 20, u32::MAX][random.usize(..4)];
            assert_eq!(
                paths.get(parent, function),
                known.get(&(parent, function)).copied()
            );
            let next = paths.len() as u32;
            let node = *known.entry((parent, function)).or_insert(next);
            assert_eq!(paths.child(parent, function), node);
            assert_eq!(
                (paths.parent(node), paths.function(node)),
                (parent, function)
            );
        }
        paths
    }

    #[test]
    fn each_path_has_one_node_and_keeps_it_through_a_merge() {
        let (mut paths, other) = (grown(1, 100_000), grown(2, 2000));
        let here = paths.merge(&other);
        assert_eq!(here.len(), other.len());
        for (node, &merged) in (0..).zip(&here) {
            assert_eq!(paths.path(merged), other.path(node));
        }
        assert_eq!(paths.merge(&other), here);
    }

    #[test]
    fn a_path_starts_with_the_outermost_function() {
        let mut paths = Paths::new();
        let node = [7, 8, 7, 9]
            .iter()
            .fold(Paths::ROOT, |node, &id| paths.child(node, id));
        assert_eq!(paths.path(node), [7, 8, 7, 9]);
    }
}
