//! `wattsched extender` in front of a real server, called as kube-scheduler calls it.

use serde_json::{Value, json};

use crate::running::{Server, eventually, refusal, sample, wattsched};

/// A call that kube-scheduler 1.34 made, for the nodes n0, n2 and n1.
fn call() -> Value {
    serde_json::from_str(include_str!("../fixtures/kubernetes/extender-names.json")).unwrap()
}

async fn levels(extender: &Server) -> Vec<u64> {
    let reply = extender.post("/extender/prioritize", &call()).await;
    let hosts = reply.as_array().unwrap().iter();
    hosts.map(|host| host["Score"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn it_passes_on_the_servers_ranking_and_turns_neutral_when_the_server_dies() {
    let server = Server::start("");
    let using = |node, cores| sample(node, &json!({"usage": {"cpuCores": cores}}));
    server.ingest(&[using("n0", 16), using("n1", 6)]).await;
    let flags = format!("--listen 127.0.0.1:0 --timeout 30s --server {}", server.url);
    let extender = Server::spawn(&mut wattsched(&format!("extender {flags}")));

    eventually("it ranks", async || levels(&extender).await != [5; 3]).await;
    for asked in [&extender, &server] {
        let [full, unknown, roomy] = levels(asked).await.try_into().unwrap();
        assert!(
            full < 5 && unknown == 5 && roomy == 10,
            "{full} {unknown} {roomy}"
        );
    }
    let decisions = server.get("/v1/decisions").await;
    let decisions: Value = decisions.json().await.unwrap();
    assert_eq!(decisions["decisions"][0]["workload"]["name"], "p1");

    drop(server);
    assert_eq!(levels(&extender).await, [5; 3]);
    let passed = extender.post("/extender/filter", &call()).await;
    assert_eq!(passed["NodeNames"], call()["NodeNames"]);
    assert!(extender.get("/readyz").await.status().is_success());
}

#[test]
fn bad_flags_are_refused_with_the_cause() {
    for (line, cause) in [
        ("extender --timeout 0s", "from 1ms to 1m"),
        ("extender --timeout 200", "such as 200ms"),
        ("extender --listen 0.0.0.0:0", "--insecure"),
        (
            "serve --listen 127.0.0.1:0 --demo --kubernetes",
            "joins no cluster",
        ),
    ] {
        let errors = refusal(wattsched(line).output().unwrap());
        assert!(errors.contains(cause), "{line}: {errors}");
    }
}

#[tokio::test]
async fn only_the_flag_makes_the_server_read_a_kubeconfig() {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("config");
    std::fs::write(&kubeconfig, "clusters: 7").unwrap();
    let serve = |flags: &str| {
        let mut serve = wattsched(&format!("serve --listen 127.0.0.1:0 {flags}"));
        serve.env("KUBECONFIG", &kubeconfig);
        serve
    };
    let errors = refusal(serve("--kubernetes").output().unwrap());
    assert!(errors.contains("no cluster is configured"), "{errors}");
    let server = Server::spawn(&mut serve(""));
    assert!(server.get("/readyz").await.status().is_success());
}
