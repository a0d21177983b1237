//! The page and the picture, in Chromium. `SEPTUM_SCREENSHOTS` names a directory for pictures of both.

use std::path::Path;

use septum_browser::Browser;
use septum_taxonomy::{Card, Threat, Warning, published, report};
use serde_json::json;

const HOSTILE: &str = "</script>'\"><img src=x onerror=alert(1)>&amp;";
const SHOWN: &str =
    "[...document.querySelectorAll('tr[data-name]:not([hidden])')].map(row => row.dataset.name)";

#[test]
fn the_report_works_in_a_browser() {
    let mut cards = published();
    let mut hostile =
        Card { name: HOSTILE.into(), ephemeral: true, ..Card::parse("4/-/0/0/1/-/-").unwrap() };
    hostile.layers[0].note = HOSTILE.into();
    hostile.evidence_level = Some(format!("\x1b{HOSTILE}"));
    cards.push(hostile);

    let directory = tempfile::tempdir().unwrap();
    let mut browser = Browser::launch();
    open(&mut browser, &directory.path().join("report.html"), &report::html(&cards));
    assert_eq!(browser.eval("document.images.length"), 0);
    assert!(browser.text("tbody").contains(HOSTILE));
    assert!(browser.text("footer").contains("kajogo777/the-agent-sandbox-taxonomy"));
    filters_narrow_and_order(&mut browser);
    every_pair_composes_as_in_rust(&mut browser, &cards);
    fits_every_width(&mut browser);

    browser.resize(1128, 1000);
    open(&mut browser, &directory.path().join("report.svg"), &report::svg(&cards));
    assert_eq!(browser.eval("document.querySelectorAll('parsererror, img').length"), 0);
    assert_eq!(browser.eval("document.querySelectorAll('.row').length"), cards.len());
    let e2b =
        "[...document.querySelectorAll('.row')].find(row => row.textContent.startsWith('E2B'))";
    assert_eq!(
        browser.eval(&format!(
            "[...{e2b}.querySelectorAll('g')].map(g => g.textContent || g.classList[0]).join(' ')"
        )),
        "4.1 4.2 4.1 2.2 1.1 - 1.1 partial partial full partial full partial full full"
    );
    photograph(&mut browser, "svg");
    assert_eq!(browser.errors(), [""; 0]);
}

fn open(browser: &mut Browser, path: &Path, content: &str) {
    std::fs::write(path, content).unwrap();
    browser.goto(&format!("file://{}", path.display()));
}

fn filters_narrow_and_order(browser: &mut Browser) {
    browser.type_text("[name=query]", "claude");
    assert_eq!(browser.eval(SHOWN), json!(["Claude Code (web)", "Claude Code (local)"]));
    browser.click("[value=T1]");
    assert_eq!(browser.eval(SHOWN), json!(["Claude Code (web)"]));
    assert_eq!(browser.text("#count"), "1 of 28 sandboxes");
    browser.eval("form.setting.value = 0; filter()");
    assert!(browser.text("table").contains("No sandbox matches"));
    browser.eval("form.reset(); form.order.value = 3; filter()");
    assert_eq!(browser.eval(SHOWN)[0], "Pydantic Monty");
    browser.eval("form.reset(); filter()");
}

fn every_pair_composes_as_in_rust(browser: &mut Browser, cards: &[Card]) {
    let names = json!(cards.iter().map(|card| &card.name).collect::<Vec<_>>());
    let seen = browser.eval(&format!(
        "{names}.flatMap((a, i, names) => names.slice(i).map(b => {{
            $('#clear').click();
            rows.filter(row => [a, b].includes(row.dataset.name)).forEach(row => row.querySelector('input').click());
            const all = (selector, read) => [...document.querySelectorAll(selector)].map(read);
            return [all('#stack .s', e => e.textContent).join('/'), all('#stack .threat', e => e.dataset.rating),
                all('#stack [data-threat=T3] i', e => e.className), all('#warnings li', e => e.textContent)];
        }}))"
    ));
    let pairs = cards
        .iter()
        .enumerate()
        .flat_map(|(i, a)| cards[i..].iter().map(move |b| Card::compose(&[a, b])));
    for (index, stack) in pairs.enumerate() {
        let coverage = stack.coverage();
        let warnings: Vec<_> =
            Warning::of(stack.fingerprint()).into_iter().map(Warning::text).collect();
        let threats = Threat::ALL.map(|threat| coverage.of(threat).name());
        let expected = json!([
            stack.fingerprint(),
            threats,
            [coverage.local.name(), coverage.remote.name()],
            warnings
        ]);
        assert_eq!(seen[index], expected, "{}", stack.name);
    }
    browser.click("#clear");
    browser.click("[data-name=E2B] input");
    browser.click("[data-name='StrongDM Leash'] input");
    assert_eq!(browser.text("#fingerprint"), "4/4/4/2/1/2/2");
}

fn fits_every_width(browser: &mut Browser) {
    for width in [1280, 1100, 360] {
        browser.resize(width, 900);
        browser.eval("scrollTo(0, 0)");
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), width);
        assert_eq!(browser.eval("$('td.threat').checkVisibility()"), width == 1280);
        photograph(browser, &width.to_string());
    }
    browser.click("[value=threats]");
    assert_eq!(
        browser.eval("[$('td.layer'), $('td.threat')].map(e => e.checkVisibility())"),
        json!([false, true])
    );
    browser.eval("scrollTo(0, 9999)");
    photograph(browser, "threats");
}

fn photograph(browser: &mut Browser, name: &str) {
    let Some(directory) = std::env::var_os("SEPTUM_SCREENSHOTS") else { return };
    for (dark, scheme) in [(true, "dark"), (false, "light")] {
        browser.dark(dark);
        browser.screenshot(Path::new(&directory).join(format!("scores-{name}-{scheme}.png")));
    }
}
