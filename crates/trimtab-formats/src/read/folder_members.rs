//! A whole JSON object from a folder such as `day=3` must get back the key that names the folder.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use serde::de::IgnoredAny;
use serde_json::json;

pub(super) struct FolderMembers {
    /// That of the whole objects.
    pub column: usize,
    pub members: Vec<(String, Option<String>)>,
}

impl FolderMembers {
    pub fn add_to(&self, columns: &mut [ArrayRef]) {
        let objects = columns[self.column].as_string::<i32>().iter();
        let completed: StringArray = objects.map(|json| json.map(|it| self.complete(it))).collect();
        columns[self.column] = Arc::new(completed);
    }

    /// An object's own member wins, and what is no object stays as it is.
    fn complete(&self, json: &str) -> String {
        let own = serde_json::from_str::<HashMap<String, IgnoredAny>>(json).ok();
        let Some((own, open)) = own.zip(json.trim_end().strip_suffix('}')) else {
            return json.into();
        };
        let mut completed = open.to_owned();
        let missing = self.members.iter().filter(|(name, _)| !own.contains_key(name));
        for (index, (name, value)) in missing.enumerate() {
            let comma = if own.len() + index > 0 { "," } else { "" };
            completed += &format!("{comma}{}:{}", json!(name), json!(value));
        }
        completed + "}"
    }
}
