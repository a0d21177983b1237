//! Drives headless Chromium for tests, over its DevTools pipe. Every failure is a panic.
//!
//! The browser is `$CHROMIUM`, else `chromium` on `PATH`. It resolves no name but `localhost`.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// Generous, since a loaded machine is no failure.
const PATIENCE: Duration = Duration::from_secs(90);
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --no-proxy-server \
    --hide-scrollbars";

/// Gives the middle of an element that is shown, and lets only a click on that element through.
const AIM: &str = "selector => {
    const element = document.querySelector(selector);
    if (!element?.checkVisibility()) return null;
    window.aimed = new AbortController();
    addEventListener('click', event => {
        aimed.hit = element.contains(event.target);
        if (!aimed.hit) event.preventDefault(), event.stopPropagation();
    }, {capture: true, signal: aimed.signal});
    element.scrollIntoView({block: 'center', behavior: 'instant'});
    const {x, y, width, height} = element.getBoundingClientRect();
    return [x + width / 2, y + height / 2];
}";

/// One tab. Dialogs are accepted as they open.
pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    errors: Vec<String>,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn launch() -> Self {
        let profile = tempfile::tempdir().expect("a directory for the browser's profile");
        // Chromium wants the pipe on descriptors 3 and 4.
        let mut child = Command::new("sh")
            .args([
                "-c",
                r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null"#,
                "sh",
            ])
            .args(FLAGS.split(' '))
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .env("HOME", profile.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("a shell");
        let (sender, messages) = channel();
        let output = BufReader::new(child.stdout.take().expect("a pipe"));
        std::thread::spawn(move || {
            let mut parsed =
                output.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            parsed.try_for_each(|message: Value| sender.send(message))
        });

        let mut browser = Self {
            child,
            messages,
            session: None,
            last_id: 0,
            errors: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser
            .call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        for method in ["Page.enable", "Runtime.enable", "Log.enable"] {
            browser.call(method, json!({}));
        }
        browser.resize(1280, 900);
        browser
    }

    pub fn goto(&mut self, url: &str) {
        let result = self.call("Page.navigate", json!({"url": url}));
        assert!(result["errorText"].is_null(), "opening {url}: {result}");
        self.wait_for("location.href != 'about:blank' && document.readyState == 'complete'");
    }

    /// The value of a JavaScript expression; a promise is awaited.
    pub fn eval(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut result = self.call("Runtime.evaluate", params);
        assert!(result["exceptionDetails"].is_null(), "{expression}: {}", result["result"]);
        result["result"]["value"].take()
    }

    /// Waits until a JavaScript expression is truthy.
    pub fn wait_for(&mut self, condition: &str) {
        let start = Instant::now();
        while self.eval(&format!("!!({condition})")) != true {
            assert!(start.elapsed() < PATIENCE, "never true: {condition}\n{}", self.text("body"));
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    /// The text that the first match of `selector` shows.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.eval(&format!("document.querySelector({}).innerText", json!(selector)));
        text.as_str().unwrap_or_default().into()
    }

    /// Waits for the element to be shown, then clicks its middle with the mouse. If the page has
    /// moved it meanwhile, the click is swallowed and made again.
    pub fn click(&mut self, selector: &str) {
        let (aim, start) = (format!("({AIM})({})", json!(selector)), Instant::now());
        loop {
            if let [x, y] = self.eval(&aim).as_array().map_or(&[][..], Vec::as_slice) {
                for kind in ["mousePressed", "mouseReleased"] {
                    let event =
                        json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
                    self.call("Input.dispatchMouseEvent", event);
                }
                if self.eval("aimed.abort(), aimed.hit") == true {
                    return;
                }
            }
            assert!(start.elapsed() < PATIENCE, "cannot click {selector}\n{}", self.text("body"));
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    /// Replaces what a field holds by `text`.
    pub fn type_text(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Sets the colour scheme that the page is told the user prefers.
    pub fn dark(&mut self, dark: bool) {
        let scheme =
            json!({"name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" }});
        self.call("Emulation.setEmulatedMedia", json!({"features": [scheme]}));
    }

    /// Saves the viewport as a PNG file.
    pub fn screenshot(&mut self, path: impl AsRef<Path>) {
        let shot = self.call("Page.captureScreenshot", json!({}));
        let png =
            BASE64_STANDARD.decode(shot["data"].as_str().unwrap_or_default()).expect("Base64");
        std::fs::write(path, png).expect("saving the screenshot");
    }

    /// Exceptions, failed loads and policy violations so far.
    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        loop {
            let message = self.messages.recv_timeout(PATIENCE);
            let mut message =
                message.unwrap_or_else(|error| panic!("{method}: {error}; is chromium installed?"));
            if message["id"] == id {
                assert!(message["error"].is_null(), "{method}: {}", message["error"]);
                return message["result"].take();
            }
            let params = &message["params"];
            if message["method"] == "Page.javascriptDialogOpening" {
                self.send("Page.handleJavaScriptDialog", json!({"accept": true}));
            } else if message["method"] == "Runtime.exceptionThrown"
                || params["entry"]["level"] == "error"
                || params["type"] == "error"
            {
                self.errors.push(params.to_string());
            }
        }
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let input = self.child.stdin.as_mut().expect("a pipe");
        input.write_all(format!("{message}\0").as_bytes()).expect("a running chromium");
        self.last_id
    }
}

impl Drop for Browser {
    /// Chromium quits when its pipe closes, which `wait` does first.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
