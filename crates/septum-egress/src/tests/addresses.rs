use super::*;

const GET: &str = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

/// What a request to `host` dials. It must be refused exactly if that is nothing.
async fn dials(policy: &str, host: &str) -> Vec<String> {
    let rig = Rig::new(policy, Tape::Off).await;
    let response = rig.exchange(host, GET, OK).await;
    let dialled = rig.dialled();
    let status = if dialled.is_empty() { "403" } else { "200" };
    assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{host}: {response}");
    dialled
}

#[tokio::test]
async fn a_wildcard_opens_the_public_internet_and_nothing_local() {
    for policy in ["network.allow = ['*']", "network.allow = ['*.test']"] {
        assert_eq!(dials(policy, "93-184-215-14.test").await, ["93.184.215.14:80"]);
        for address in
            ["127.0.0.1", "0.0.0.0", "169.254.169.254", "10.0.0.1", "100.64.0.1", OWN_ADDRESS]
        {
            assert_eq!(
                dials(policy, &format!("{}.test", address.replace('.', "-"))).await,
                [""; 0]
            );
            assert_eq!(dials(policy, address).await, [""; 0]);
        }
        assert_eq!(dials(policy, "localhost").await, [""; 0]);
    }
    assert_eq!(dials("network.allow = ['*']", "93.184.215.14").await, ["93.184.215.14:80"]);
}

#[tokio::test]
async fn an_exact_name_opens_a_private_address_and_only_a_pin_a_local_one() {
    let exactly = |host: &str| format!("network.allow = ['{host}']");
    assert_eq!(dials(&exactly("10-0-0-1.test"), "10-0-0-1.test").await, ["10.0.0.1:80"]);
    assert_eq!(dials(&exactly("10.0.0.1"), "10.0.0.1").await, ["10.0.0.1:80"]);
    for (host, address) in [("127-0-0-1.test", "127.0.0.1"), ("169-254-9-9.test", "169.254.9.9")] {
        assert_eq!(dials(&exactly(host), host).await, [""; 0]);
        let pinned = format!("{}\nnetwork.resolve.'{host}' = '{address}'", exactly(host));
        assert_eq!(dials(&pinned, host).await, [format!("{address}:80")]);
    }
}

#[tokio::test]
async fn of_a_mixed_answer_only_the_judged_address_is_dialled_after_one_lookup() {
    let (rig, host) =
        (Rig::new("network.allow = ['*']", Tape::Off).await, "169-254-1-1_10-0-0-1_8-8-4-4.test");
    rig.exchange(host, GET, OK).await;
    assert_eq!(rig.dialled(), ["8.8.4.4:80"]);
    assert_eq!(*rig.dialler.looked_up.lock(), [host]);
}

#[tokio::test]
async fn a_wildcard_cannot_use_the_connection_that_an_exact_rule_opened() {
    let rig = Rig::new("network.allow = ['*', 'GET 10-0-0-1.test']", Tape::Off).await;
    let both = "GET / HTTP/1.1\r\n\r\nDELETE / HTTP/1.1\r\nConnection: close\r\n\r\n";
    let responses = rig.exchange("10-0-0-1.test", both, OK).await;
    assert!(
        responses.starts_with("HTTP/1.1 200") && responses.contains("HTTP/1.1 403"),
        "{responses}"
    );
}

#[tokio::test]
async fn no_rule_opens_a_closed_port() {
    let rig = Rig::new("network.allow = ['localhost']", Tape::Off).await;
    let mark = crate::close_to_boxes(rig.server.local_addr().unwrap().port()).unwrap();
    assert!(rig.exchange("localhost", GET, OK).await.contains("Septum's dashboard"));
    drop(mark);
    assert!(rig.exchange("localhost", GET, OK).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_denied_request_looks_nothing_up() {
    let rig = Rig::new("network.allow = ['POST 8-8-4-4.test']", Tape::Off).await;
    assert!(rig.exchange("8-8-4-4.test", GET, OK).await.starts_with("HTTP/1.1 403"));
    assert!(rig.dialler.looked_up.lock().is_empty());
}
