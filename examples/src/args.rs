//! An example's arguments.

use bobbin::Result;

pub(crate) struct Args {
    usage: String,
    words: Vec<String>,
}

impl Args {
    /// Checks that there is a word for each of `names`. If they end in `...`, there may be more.
    pub(crate) fn new(example: &str, names: &str, words: Vec<String>) -> Result<Self> {
        let usage = format!("usage: run-example {example} {names}");
        let wanted = names.split_whitespace().count();
        if words.len() < wanted || (words.len() > wanted && !names.ends_with("...")) {
            return Err(usage.into());
        }
        Ok(Self { usage, words })
    }

    pub(crate) fn words(&self) -> &[String] {
        &self.words
    }

    /// The first `N`.
    pub(crate) fn texts<const N: usize>(&self) -> [&str; N] {
        std::array::from_fn(|at| self.words[at].as_str())
    }

    /// The first `N`, as numbers.
    pub(crate) fn numbers<const N: usize>(&self) -> Result<[u64; N]> {
        let mut numbers = [0; N];
        for (number, word) in numbers.iter_mut().zip(&self.words) {
            let wrong = |_| format!("`{word}` is not a whole number; {}", self.usage);
            *number = word.parse().map_err(wrong)?;
        }
        Ok(numbers)
    }
}
