//! A repository's branches and tags, and finding the one that a request names.
//!
//! A name is only ever looked up here. Git is given what was found, so no name can be read as an option.

use std::collections::BTreeMap;

const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";

/// Where a checkout starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Start {
    /// An empty repository has none.
    pub commit: Option<String>,
    /// Without one, the checkout is detached.
    pub branch: Option<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    /// The default branch's full name, if it has a commit.
    pub(crate) head: Option<String>,
    refs: BTreeMap<String, String>,
}

impl Listing {
    /// Reads the output of `git ls-remote --symref`.
    pub(crate) fn parse(text: &str) -> Self {
        let mut listing = Self::default();
        for (value, name) in text.lines().filter_map(|line| line.split_once('\t')) {
            match value.strip_prefix("ref: ") {
                Some(target) if name == "HEAD" => listing.head = Some(target.to_owned()),
                None if name.starts_with(BRANCHES) || name.starts_with(TAGS) => {
                    drop(listing.refs.insert(name.to_owned(), value.to_owned()));
                }
                _ => {}
            }
        }
        listing.head.take_if(|head| !listing.refs.contains_key(head));
        listing
    }

    /// A branch of this name, or else a tag.
    pub(crate) fn find(&self, name: &str) -> Option<Start> {
        let on_origin = name.strip_prefix("origin/").map(|branch| format!("{BRANCHES}{branch}"));
        let mut spellings = [name.to_owned(), format!("{BRANCHES}{name}"), format!("{TAGS}{name}")]
            .into_iter()
            .chain(on_origin);
        spellings.find_map(|full| {
            let commit = self.refs.get(&format!("{full}^{{}}")).or(self.refs.get(&full))?;
            Some(Start {
                commit: Some(commit.clone()),
                branch: full.strip_prefix(BRANCHES).map(str::to_owned),
            })
        })
    }

    /// Nothing if it has commits but does not say which branch is the default.
    pub(crate) fn default_start(&self) -> Option<Start> {
        match &self.head {
            Some(head) => self.find(head),
            None if self.refs.is_empty() => Some(Start::default()),
            None => self.find("main").or_else(|| self.find("master")),
        }
    }

    /// The one branch that is at `commit`, the default branch aside.
    pub(crate) fn branch_at(&self, commit: &str) -> Option<String> {
        let others = self.refs.iter().filter(|(name, at)| *at == commit && self.head.as_ref() != Some(name));
        let branches: Vec<_> = others.filter_map(|(name, _)| name.strip_prefix(BRANCHES)).collect();
        (branches.len() == 1).then(|| branches[0].to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::Listing;

    #[test]
    fn a_branch_beats_a_tag_and_a_tag_is_peeled() {
        let listing = Listing::parse(
            "ref: refs/heads/main\tHEAD\na\tHEAD\na\trefs/heads/main\nb\trefs/heads/v1\nc\trefs/tags/v1\nd\trefs/tags/v1^{}\ne\trefs/pull/1/head\n",
        );
        let found = |name| listing.find(name).map(|start| (start.commit.unwrap(), start.branch));
        assert_eq!(found("v1"), Some(("b".into(), Some("v1".into()))));
        assert_eq!(found("refs/tags/v1"), Some(("d".into(), None)));
        assert_eq!(listing.find("origin/main"), listing.default_start());
        assert_eq!([found("--upload-pack=x"), found("refs/pull/1/head")], [None, None]);
    }

    #[test]
    fn no_input_makes_it_panic_or_crawl() {
        paddock_fuzz::text(
            &["ref: refs/heads/main\tHEAD\na\tHEAD\na\trefs/heads/main\nd\trefs/tags/v1^{}\n"],
            |text| {
                let listing = Listing::parse(text);
                (listing.find("v1"), listing.find(text), listing.default_start(), listing.branch_at("a"))
            },
        );
    }
}
