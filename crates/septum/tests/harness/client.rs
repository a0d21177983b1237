//! A scripted MCP client.

use septum_testkit::{Ran, Running, Scene};
use serde_json::{Value, json};

pub struct Client {
    pub server: Running,
    /// What came between the responses.
    pub notifications: Vec<Value>,
    requests: u64,
}

/// A tool's result.
pub struct Answer(pub Value);

impl Client {
    /// Starts `septum mcp` under `policy`, with the handshake that Claude Code sends.
    pub fn new(scene: &Scene, policy: &str, options: &[&str]) -> Self {
        let mut client = Self::spawn(scene, policy, options);
        client.shake_hands("2025-11-25");
        client
    }

    pub fn spawn(scene: &Scene, policy: &str, options: &[&str]) -> Self {
        scene.write("../policy.toml", policy);
        let mut command = scene.command(scene.binary());
        command.args(["mcp", "--policy"]).arg(scene.home.join("policy.toml")).args(options);
        Self { server: Running::spawn(&mut command), notifications: Vec::new(), requests: 0 }
    }

    pub fn shake_hands(&mut self, version: &str) -> Value {
        let who = json!({"name": "test", "version": "1"});
        let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": who});
        let response = self.request("initialize", params);
        self.notify("notifications/initialized", json!({}));
        response["result"].clone()
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.server
            .send(&format!("{}\n", json!({"jsonrpc": "2.0", "method": method, "params": params})));
    }

    /// Gives the request's id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params});
        self.server.send(&format!("{request}\n"));
        self.requests
    }

    pub fn message(&mut self) -> Value {
        serde_json::from_str(&self.server.line()).unwrap()
    }

    pub fn response(&mut self, id: u64) -> Value {
        loop {
            match self.message() {
                message if message["id"] == id => return message,
                other => self.notifications.push(other),
            }
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Every result must be labelled, a failure too.
    #[track_caller]
    pub fn answer(&mut self, id: u64) -> Answer {
        let response = self.response(id);
        let answer = Answer(response["result"].clone());
        assert_eq!(answer["trust"], "untrusted", "{response}");
        assert!(answer["source"].is_string(), "{response}");
        answer
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Answer {
        let id = self.begin(tool, arguments);
        self.answer(id)
    }

    #[track_caller]
    pub fn read(&mut self, path: &str) -> Answer {
        self.call("read_file", json!({"path": path}))
    }

    #[track_caller]
    pub fn write(&mut self, path: &str, content: &str) -> Answer {
        self.call("write_file", json!({"path": path, "content": content}))
    }

    pub fn tools(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", json!({}));
        let tools = listed["result"]["tools"].as_array().unwrap().iter();
        tools.map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn leave(mut self) -> Ran {
        self.server.wait()
    }
}

impl Answer {
    /// What a model is shown.
    pub fn text(&self) -> &str {
        self.0["content"][0]["text"].as_str().unwrap()
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        assert_eq!(self.0["isError"], false, "{}", self.text());
        self
    }

    #[track_caller]
    pub fn fails(&self, cause: &str) -> &Self {
        assert!(self.0["isError"] == true && self.text().contains(cause), "{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.text().contains(text), "{text:?} is not in: {}", self.text());
        self
    }
}

/// A field of the structured content.
impl std::ops::Index<&str> for Answer {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        &self.0["structuredContent"][name]
    }
}

/// Each denial of the latest run, as its capability and resource.
pub fn denials(scene: &Scene) -> Vec<String> {
    let denied = scene.log().into_iter().filter(|record| record["decision"] == "deny");
    let word = |record: &Value, name: &str| record[name].as_str().unwrap().to_owned();
    denied
        .map(|record| format!("{} {}", word(&record, "capability"), word(&record, "resource")))
        .collect()
}

/// The id of the one question that a person is being asked.
pub fn question(scene: &Scene) -> String {
    let pending =
        || scene.septum(&["pending", "--json"]).json()[0]["id"].as_str().map(str::to_owned);
    septum_testkit::eventually("a question", || pending().is_some());
    pending().unwrap()
}
