//! Sets of labels as sparse bit sets. Neighbouring labels have neighbouring bits, so a tensor's fill few words.

/// 64 bits of a set, not all zero.
#[derive(Clone, Copy)]
struct Block {
    word: usize,
    bits: u64,
}

/// The labels of a tensor, by their bits.
#[derive(Clone, Default)]
pub(crate) struct Legs(Vec<Block>);

impl Legs {
    /// Adds a bit that is below none that it has.
    fn push(&mut self, bit: usize) {
        match self.0.last_mut() {
            Some(last) if last.word == bit / 64 => last.bits |= 1 << (bit % 64),
            _ => self.0.push(Block { word: bit / 64, bits: 1 << (bit % 64) }),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|block| ones(block.word, block.bits))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|block| block.bits.count_ones() as usize).sum()
    }

    pub(crate) fn word(&self, word: usize) -> u64 {
        self.0.iter().fold(0, |found, block| if block.word == word { block.bits } else { found })
    }

    pub(crate) fn has(&self, bit: usize) -> bool {
        self.word(bit / 64) >> (bit % 64) & 1 == 1
    }

    /// Calls `visit` with each word in which the two have bits in common, and those bits.
    #[inline(always)]
    pub(crate) fn common(&self, other: &Self, mut visit: impl FnMut(usize, u64)) {
        let (mut i, mut j) = (0, 0);
        while let (Some(left), Some(right)) = (self.0.get(i), other.0.get(j)) {
            let bits = left.bits & right.bits & u64::from(left.word == right.word).wrapping_neg();
            if bits != 0 {
                visit(left.word, bits);
            }
            i += usize::from(left.word <= right.word);
            j += usize::from(left.word >= right.word);
        }
    }

    /// Becomes the union of two sets, less those of their common bits that `summed` picks in each word.
    #[inline(always)]
    pub(crate) fn join(&mut self, [left, right]: [&Self; 2], mut summed: impl FnMut(usize, u64) -> u64) {
        self.0.clear();
        let (mut i, mut j) = (0, 0);
        while let (Some(left), Some(right)) = (left.0.get(i), right.0.get(j)) {
            let (word, takes) = (left.word.min(right.word), [left.word <= right.word, left.word >= right.word]);
            let a = left.bits & u64::from(takes[0]).wrapping_neg();
            let b = right.bits & u64::from(takes[1]).wrapping_neg();
            let bits = (a | b) & !summed(word, a & b);
            if bits != 0 {
                self.0.push(Block { word, bits });
            }
            (i, j) = (i + usize::from(takes[0]), j + usize::from(takes[1]));
        }
        left.0[i..].iter().chain(&right.0[j..]).for_each(|&block| self.0.push(block));
    }
}

impl FromIterator<usize> for Legs {
    /// From rising bits.
    fn from_iter<I: IntoIterator<Item = usize>>(bits: I) -> Self {
        let mut legs = Self::default();
        bits.into_iter().for_each(|bit| legs.push(bit));
        legs
    }
}

/// The bits that are set in one word of a set.
pub(crate) fn ones(word: usize, mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (bits != 0).then(|| 64 * word + bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(bit)
    })
}
