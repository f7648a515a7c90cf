//! The dashboard, in Chromium.

mod busy_lab;

use std::{fs, path::Path};

use anyhow::Result;
use muster_lab::{Browser, Daemon, WebServer, key, skip_unless_enabled};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    discovery::{argument, boot_ramdisk, post, site},
    firmware::{Firmware, MUSTER, assert_has},
    site::{LAB, Site},
};

const URL: &str = "http://127.0.0.1:8890/";
const HOSTILE: &str = "<img src=x onerror=\"pwned=1\"><script>pwned=1</script>";
const ROWS: &str = "document.querySelectorAll('#machines tbody tr')";

struct Desk {
    browser: Browser,
    daemon: Daemon,
    site: Site,
}

impl Desk {
    /// With discovery. `tables` are added to the configuration.
    fn new(network: &str, tables: &str) -> Result<Self> {
        let site = site(network)?;
        site.configure(&format!("{network}discovery = true\n[api]\n{tables}"))?;
        Ok(Self { daemon: site.serve()?, browser: Browser::start(&site.namespace)?, site })
    }

    /// The machine `node` is on, and the folder has its plug's files.
    fn with_a_plug() -> Result<(Self, TempDir)> {
        let (plug, sockets) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/daemon/power/plug.sh"), tempfile::tempdir()?);
        let bmc = format!("bmc = {{ address = 'command:{plug}', args = ['{}'] }}", sockets.path().display());
        let desk = Self::new(LAB, &format!("[machine.node]\nmac = '52:54:00:00:00:01'\nprofile = 'own'\n{bmc}"))?;
        fs::write(sockets.path().join("node.state"), "on")?;
        Ok((desk, sockets))
    }

    /// Gives the token. `words` follow `token create`.
    fn log_in(&self, words: &[&str]) -> Result<String> {
        let token = self.daemon.cli(&[&["token", "create"], words].concat())?.trim().to_owned();
        self.browser.open(URL)?;
        self.browser.wait_for("document.activeElement.id == 'token'")?;
        self.browser.press(&format!("{token}{}", key::ENTER))?;
        self.browser.wait_for_text("#link", "live").map(|()| token)
    }

    /// For a person to look at, in `target/tmp/dashboard`.
    fn picture(&self, name: &str) -> Result<()> {
        self.browser.screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("dashboard/{name}.png")))
    }

    fn tab_to(&self, label: &str) -> Result<()> {
        for _ in 0..30 {
            if self.browser.evaluate("document.activeElement.textContent")? == label {
                return Ok(());
            }
            self.browser.press(key::TAB)?;
        }
        anyhow::bail!("Tab does not reach {label}")
    }
}

#[test]
fn a_discovered_machine_is_adopted_by_keyboard_and_watched_through_its_states() -> Result<()> {
    skip_unless_enabled!();
    let mut desk = Desk::new(LAB, "")?;
    let browser = &desk.browser;
    browser.open(URL)?;
    browser.wait_for("document.activeElement.id == 'token'")?;
    browser.press(&format!("wrong{}", key::ENTER))?;
    browser.wait_for_text("[role=alert]", "does not know this token")?;
    desk.picture("login")?;
    desk.log_in(&["ops", "--admin"])?;
    browser.wait_for_text("main", "No machines yet")?;
    browser.evaluate("window.isNotReloaded = true")?;

    let mut card = Firmware::plug(&desk.site, 1, 7)?;
    card.start_ipxe();
    boot_ramdisk(&card, &card.lease_from(MUSTER)?.file())?;
    browser.wait_for_text("#machines", "discovered")?;
    browser.press(&format!("j{}", key::ENTER))?;
    browser.wait_for_text("aside", "SN-1")?;
    assert_has(&browser.text("aside")?, &["16 GiB", "/dev/sda", "DHCP", "it has booted the ramdisk"]);
    desk.tab_to("Adopt")?;
    browser.press(key::ENTER)?;
    browser.wait_for("document.activeElement.name == 'name'")?;
    browser.press(&format!("node{0}own{0}10.9.9.9{1}", key::TAB, key::ENTER))?;
    browser.wait_for_text("dialog [role=alert]", "10.9.9.9 of machine node is outside")?;
    desk.picture("adopt")?;
    browser.evaluate("document.activeElement.select()")?;
    browser.press(&format!("10.0.1.12{}", key::ENTER))?;
    browser.wait_for_text("aside h2", "node pending")?;
    assert_eq!(desk.daemon.machine("node")?["profile"], "own");

    card.client.namespace.ip("address flush dev eth0")?;
    let status = argument(&card.fetch(&card.lease_from(MUSTER)?.file())?, "muster.status=")?;
    browser.wait_for_text("#machines", "booting")?;
    post(&card, &status, &json!({"stage": "install-start"}))?;
    browser.wait_for_text("#machines", "installing")?;
    browser.wait_for_text("aside .timeline", "install-start")?;

    desk.daemon.kill()?;
    browser.wait_for_text(".banners", "muster does not answer")?;
    desk.daemon.start()?;
    post(&card, &status, &json!({"stage": "completed"}))?;
    browser.wait_for_text("#machines", "rebooting")?;
    browser.wait_for_text("aside h2", "node rebooting")?;
    browser.press(key::ESCAPE)?;
    browser.wait_for("document.activeElement.textContent == 'node' && !document.querySelector('aside')")?;
    assert_eq!(browser.evaluate(&format!("[window.isNotReloaded, {ROWS}.length]"))?, json!([true, 1]));
    Ok(())
}

#[test]
fn a_wipe_and_a_power_cut_need_an_admin_this_origin_and_a_confirmation() -> Result<()> {
    skip_unless_enabled!();
    let (desk, sockets) = Desk::with_a_plug()?;
    let Desk { browser, daemon, site } = &desk;
    fs::write(site.path("hosts.csv"), "name,mac\nnode,52:54:00:00:00:01")?;
    daemon.cli(&["machine", "import", "--installed", &site.path("hosts.csv").to_string_lossy()])?;
    let is_untouched = || {
        Ok::<_, anyhow::Error>(
            daemon.machine("node")?["order"].is_null() && !sockets.path().join("node.calls").exists(),
        )
    };

    desk.log_in(&["screen"])?;
    browser.click("#machines tbody td")?;
    browser.wait_for_text("aside", "marked as installed")?;
    assert_eq!(browser.text("aside button")?, "");
    daemon.cli(&["token", "revoke", "screen"])?;
    browser.wait_for_text("main", "Log in")?;
    let token = desk.log_in(&["ops", "--admin"])?;

    // Even a page that has the token.
    let other = site.namespace.run(|| WebServer::start("127.0.0.1"))?;
    let order = format!("{URL}v1/machines/node/install?wipe=true");
    browser.open(&other.put("page", format!("<html><form method=post action='{order}'><button>Go</button></form>")))?;
    for mode in ["cors", "no-cors"] {
        let options = json!({"method": "POST", "mode": mode, "credentials": "include", "headers": {"authorization": format!("Bearer {token}")}});
        browser.evaluate(&format!("fetch('{order}', {options}).then(() => 0, () => 0)"))?;
    }
    browser.click("button")?;
    browser.wait_for_text("body", "pages of other origins may not")?;
    assert!(is_untouched()?);

    browser.open(&format!("{URL}#/machines/node"))?;
    browser.click("aside [data-key='Power off']")?;
    browser.wait_for_text("dialog", "cut at once")?;
    browser.press(key::ENTER)?;
    browser.wait_for("!document.querySelector('dialog')")?;
    browser.click("aside [data-key=Install]")?;
    browser.wait_for_text("dialog", "installing again erases its disk")?;
    browser.click("dialog [name=wipe]")?;
    browser.wait_for_text("dialog", "chooses its own disk")?;
    browser.press(&format!("{}nod{}", key::TAB, key::ENTER))?;
    desk.picture("install")?;
    assert!(browser.evaluate("document.querySelector('dialog .danger').disabled")? == true && is_untouched()?);
    browser.press(&format!("e{}", key::ENTER))?;
    browser.wait_for_text("aside", "wipe and install")?;
    browser.wait_for("document.activeElement.textContent == 'Install'")?;
    browser.press(key::ENTER)?;
    browser.wait_for_text("dialog", "Install node")?;
    browser.open(&format!("{URL}#/machines/gone"))?;
    browser.wait_for("!document.querySelector('dialog')")?;
    browser.open(&format!("{URL}#/machines/node"))?;

    browser.click("aside [data-key='Power off']")?;
    browser.click("dialog .primary")?;
    browser.wait_for("!document.querySelector('dialog')")?;
    assert_eq!(daemon.cli(&["power", "node", "status"])?, "node off\n");
    Ok(())
}

#[test]
fn an_old_power_state_is_not_shown_as_the_present_one() -> Result<()> {
    skip_unless_enabled!();
    let (desk, sockets) = Desk::with_a_plug()?;
    let (browser, power_cell) = (&desk.browser, format!("{ROWS}[0].cells[7].textContent"));
    desk.log_in(&["ops", "--admin"])?;
    browser.open(&format!("{URL}#/machines/node"))?;
    browser.click("aside [data-key='Read power']")?;
    browser.wait_for_text("aside", "on when read")?;
    browser.wait_for(&format!("{power_cell} == 'on'"))?;

    browser.click("aside [data-key='Shut down']")?;
    browser.click("dialog .primary")?;
    browser.wait_for(&format!("{power_cell} == '' && !document.querySelector('dialog')"))?;
    browser.click("aside [data-key='Read power']")?;
    browser.wait_for(&format!("{power_cell} == 'off'"))?;
    browser.wait_for_text("aside", "off when read")?;
    desk.picture("power")?;

    fs::write(sockets.path().join("node.fails-status"), "1")?;
    browser.click("aside [data-key='Read power']")?;
    browser.wait_for(&format!("{power_cell} == ''"))
}

#[test]
fn a_hidden_tab_holds_no_connection_and_catches_up() -> Result<()> {
    skip_unless_enabled!();
    let desk = Desk::new(LAB, "")?;
    let Desk { browser, daemon, .. } = &desk;
    let hide = |is_hidden: bool| {
        let hidden = format!("Object.defineProperty(document, 'hidden', {{value: {is_hidden}, configurable: true}})");
        browser.evaluate(&format!("{hidden}.dispatchEvent(new Event('visibilitychange'))"))
    };
    daemon.cli(&["machine", "add", "first", "--mac", "52:54:00:00:00:01"])?;
    desk.log_in(&["screen"])?;
    browser.evaluate(
        "(real => { fetch = (url, how) => (url == 'v1/watch' && (window.watch = how.signal), real(url, how)) })(fetch)",
    )?;
    hide(true)?;
    hide(false)?;
    browser.wait_for("window.watch && !watch.aborted")?;
    hide(true)?;
    browser.wait_for("watch.aborted")?;

    daemon.cli(&["machine", "remove", "first"])?;
    daemon.cli(&["machine", "add", "second", "--mac", "52:54:00:00:00:02"])?;
    hide(false)?;
    browser.wait_for(&format!("{ROWS}.length == 1 && {ROWS}[0].dataset.name == 'second'"))?;
    assert_eq!(browser.text("#link")?, "live");
    Ok(())
}

#[test]
fn what_a_machine_says_is_shown_as_text() -> Result<()> {
    skip_unless_enabled!();
    let desk = Desk::new(LAB, "[machine.node]\nmac = '52:54:00:00:00:01'\nip = '10.0.1.11'\nprofile = 'own'")?;
    let browser = &desk.browser;
    let laptop = desk.site.plug("lab0", 9)?;
    laptop.udhcpc(&["-x", &format!("12:{}", hex::encode(HOSTILE))])?.next("event bound")?;
    let mut card = Firmware::plug(&desk.site, 1, 7)?;
    card.start_ipxe();
    let status = argument(&card.fetch(&card.lease_from(MUSTER)?.file())?, "muster.status=")?;
    let facts =
        json!({"vendor": HOSTILE, "serial": "a\u{202e}b", "nics": [{"name": HOSTILE}], "disks": [{"path": HOSTILE}]});
    post(&card, &status, &json!({"stage": "ssh-ready", "hostname": HOSTILE, "facts": facts}))?;
    post(&card, &status, &json!({"stage": "failed", "detail": format!("`{HOSTILE}`"), "log": HOSTILE}))?;

    desk.log_in(&["screen"])?;
    for (page, place) in [
        ("leases", "#leases"),
        ("machines", "#machines"),
        ("machines/node", "aside pre"),
        ("machines/node", "aside table"),
    ] {
        browser.open(&format!("{URL}#/{page}"))?;
        browser.wait_for_text(place, HOSTILE)?;
        assert_eq!(
            browser.evaluate("[window.pwned, document.querySelector('main img, main script')]")?,
            json!([null, null])
        );
    }
    assert_has(&browser.text("aside")?, &["a\\u{202e}b"]);
    assert_eq!(browser.errors()?, Vec::<String>::new());
    let markup = "(() => { try { document.body.innerHTML = 'x' } catch { return 'refused' } })()";
    assert_eq!(browser.evaluate(markup)?, "refused", "the page's policy is a second line of defence");
    Ok(())
}

#[test]
fn two_thousand_machines_are_paged_searched_and_changed_a_row_at_a_time() -> Result<()> {
    skip_unless_enabled!();
    let desk = Desk::new(LAB, "")?;
    let Desk { browser, daemon, site } = &desk;
    let rows: String = (1..=2000).map(|number| format!("node{number},5254000{number:05x},own\n")).collect();
    fs::write(site.path("lab.csv"), format!("name,mac,profile\n{rows}"))?;
    daemon.cli(&["machine", "import", &site.path("lab.csv").to_string_lossy()])?;
    desk.log_in(&["screen"])?;
    browser.wait_for_text(".pager", "1–100 of 2000")?;
    browser.click("[data-key=Next]")?;
    browser.wait_for(&format!("{ROWS}.length == 100 && {ROWS}[0].dataset.name == 'node101'"))?;

    browser.evaluate(&format!("window.cells = [...{ROWS}].map(row => row.firstChild)"))?;
    daemon.cli(&["cancel", "node150"])?;
    browser.wait_for_text("#machines", "cancelled")?;
    assert_eq!(browser.evaluate("cells.filter(cell => !cell.isConnected).length")?, 1);

    for (keys, opened) in [("jj", "node102"), ("j", "node103"), ("k", "node102")] {
        browser.press(&format!("{keys}{}", key::ENTER))?;
        browser.wait_for_text("aside h2", &format!("{opened} pending"))?;
    }
    browser.press(&format!("/52-54-00-00-07-cf{}", key::DOWN))?;
    browser.wait_for(&format!("{ROWS}.length == 1 && document.activeElement.textContent == 'node1999'"))?;
    let redraw = "(() => { const search = document.querySelector('[type=search]'), began = performance.now(); search.value = 'node'; \
        search.dispatchEvent(new Event('input')); document.body.offsetHeight; return performance.now() - began })()";
    println!("a search among 2,000, with its layout: {} ms", browser.evaluate(redraw)?);
    Ok(())
}
