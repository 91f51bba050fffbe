use wmk_ort_provider::{Provider, ProviderPlugin};

struct Acme;

impl Provider for Acme {
    const MANIFEST: &str = include_str!("plugin.json");
}

wmk_plugin_api::export_plugin!(ProviderPlugin<Acme>);
