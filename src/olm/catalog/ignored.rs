//! The files of a catalog that its `.indexignore` files leave out.

use crate::{
    manifest::text::files::File,
    olm::format::catalog::IGNORE_FILE,
    problem::{Problem, Result},
};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

const MAX_BYTES: usize = 64 << 10;

/// The files that count. As with Git, the patterns of a deeper folder come first.
pub fn without_ignored(files: &[File]) -> Result<Vec<&File>> {
    let (mut lists, others): (Vec<&File>, Vec<&File>) =
        files.iter().partition(|file| file.name.rsplit('/').next() == Some(IGNORE_FILE));
    lists.sort_by_key(|list| std::cmp::Reverse(list.name.len()));
    let mut verdicts = vec![None; others.len()];
    for list in lists {
        let (folder, patterns) = (list.name.trim_end_matches(IGNORE_FILE), patterns(list)?);
        for (file, verdict) in others.iter().zip(&mut verdicts).filter(|(_, verdict)| verdict.is_none()) {
            let found = file.name.strip_prefix(folder).map(|path| path.trim_start_matches('/'));
            let found = found.map(|path| patterns.matched_path_or_any_parents(path, false));
            *verdict = found.filter(|found| !found.is_none()).map(|found| found.is_ignore());
        }
    }
    Ok(others.into_iter().zip(verdicts).filter_map(|(file, ignored)| (ignored != Some(true)).then_some(file)).collect())
}

fn patterns(list: &File) -> Result<Gitignore> {
    let broken = |why: String| Problem::invalid(why).about(&list.name);
    if list.bytes.len() > MAX_BYTES {
        return Err(broken(format!("more than {} KiB, the limit", MAX_BYTES >> 10)));
    }
    let mut builder = GitignoreBuilder::new(".");
    for line in encoding_rs::UTF_8.decode(&list.bytes).0.lines() {
        builder.add_line(None, line).map_err(|error| broken(error.to_string()))?;
    }
    builder.build().map_err(|error| broken(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_hold_below_their_folder_and_the_nearest_list_decides() {
        let files = [
            ("c/.indexignore", "\u{feff}# all but catalogs\r\n**/*\r\n!*.json\r\n**/objects/*.json\r\n"),
            ("c/a/catalog.json", ""),
            ("c/a/values.yaml", ""),
            ("c/a/objects/csv.json", ""),
            ("c/b/.indexignore", "!catalog.yaml\n/old/"),
            ("c/b/catalog.yaml", ""),
            ("c/b/old/catalog.json", ""),
            ("d/catalog.yaml", ""),
        ]
        .map(|(name, text)| File { name: name.into(), bytes: text.into() });
        let kept = Vec::from_iter(without_ignored(&files).unwrap().into_iter().map(|file| file.name.as_str()));
        assert_eq!(kept, ["c/a/catalog.json", "c/b/catalog.yaml", "d/catalog.yaml"]);
    }
}
