//! The manifests of the first-party plugins, installed or not. They are data, gathered at build time.

use std::sync::LazyLock;

use wmk_plugin_api::Manifest;

const JSON: &str = include_str!(concat!(env!("OUT_DIR"), "/catalogue.json"));

/// In order of name.
pub fn all() -> &'static [Manifest] {
    static ALL: LazyLock<Vec<Manifest>> = LazyLock::new(|| serde_json::from_str(JSON).unwrap_or_default());
    &ALL
}

/// The plugins whose hints match a file that begins with `head`, each with the format's title.
pub fn recognise(head: &str) -> impl Iterator<Item = (&'static Manifest, &'static str)> {
    let head = head.to_lowercase();
    all().iter().filter_map(move |manifest| {
        let matches =
            |hint: &Vec<String>| !hint.is_empty() && hint.iter().all(|text| head.contains(&text.to_lowercase()));
        manifest.formats.iter().find(|format| format.hints.iter().any(matches)).map(|format| (manifest, &*format.title))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_manifest_parses() {
        let manifests: Vec<Manifest> = serde_json::from_str(JSON).unwrap();
        assert!(manifests.iter().any(|manifest| manifest.provider.as_ref().is_some_and(|provider| provider.baseline)));
    }
}
