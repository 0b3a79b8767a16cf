//! The page's files as the binary serves them. `e2e/suites/page.sh` runs them in a browser.

use std::fs;
use std::path::Path;

use crate::running::Server;

#[tokio::test]
async fn every_file_of_the_page_is_served_under_the_policy() {
    let server = Server::start("");
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/web");
    let mut paths = vec![root.clone()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let url = match path.strip_prefix(&root).unwrap().to_str().unwrap() {
            "index.html" => "/".to_owned(),
            name => format!("/static/{name}"),
        };
        let response = server.get(&url).await;
        assert_eq!(response.status(), 200, "{url}");
        let policy = response.headers()["content-security-policy"]
            .to_str()
            .unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert_eq!(
            response.text().await.unwrap(),
            fs::read_to_string(&path).unwrap()
        );
    }
    assert_eq!(server.get("/static/missing.js").await.status(), 404);
}
