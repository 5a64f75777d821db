use std::path::Path;

use super::Store;

/// A manifest names nothing outside its unit's folder, and a damaged one can still be undeployed.
pub fn unit_manifests(input: &[u8]) -> bool {
    let scratch = crate::fuzz::scratch();
    let manifest = scratch.path().join("unit/1.0.0.json");
    std::fs::create_dir(scratch.path().join("unit")).unwrap();
    std::fs::write(&manifest, input).unwrap();
    let (store, unit) = (Store::open(Some(scratch.path())).unwrap(), "unit:1".parse().unwrap());
    let release = store.resolve(&unit);
    match &release {
        Ok(release) => {
            assert_eq!(Path::new(&release.archive_name()).parent(), Some("unit".as_ref()));
            assert!(release.sha256().bytes().all(|byte| byte.is_ascii_alphanumeric()));
        }
        Err(error) => assert!(error.to_string().contains("unit/1.0.0.json"), "{error}"),
    }
    store.undeploy(&unit, true).unwrap();
    assert!(!manifest.exists());
    release.is_ok()
}
