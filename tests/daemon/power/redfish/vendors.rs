//! The bodies of real BMCs, each served with the habits that are reported of its kind.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use axum::http::Method;
use muster_core::power::{Boot, Button, Reading};
use serde_json::{Value, json};

use super::stand_in::{Bodies, ENABLED, Habit, Habit::*, MODE, StandIn, TARGET, plain_bodies};

const DELL: &str = "/redfish/v1/Systems/System.Embedded.1";
const FIRST: &str = "/redfish/v1/Systems/1";

fn data() -> Option<PathBuf> {
    let folder = std::env::var_os("MUSTER_TEST_DATA").map(|data| Path::new(&data).join("redfish"));
    if folder.is_none() {
        muster_lab::note("skipped: the answers of real BMCs, since MUSTER_TEST_DATA is not set");
    }
    folder
}

fn read(file: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(file).with_context(|| file.display().to_string())?)?)
}

/// Each under the path that it gives as its own.
fn bodies(files: impl IntoIterator<Item = PathBuf>) -> Result<Bodies> {
    let mut all = Bodies::new();
    for file in files {
        if file.is_dir() {
            all.extend(bodies(fs::read_dir(file)?.flatten().map(|entry| entry.path()).collect::<Vec<_>>())?);
        } else {
            let body = read(&file)?;
            all.insert(body["@odata.id"].as_str().context("no id")?.trim_end_matches('/').to_owned(), body);
        }
    }
    Ok(all)
}

/// Does all that muster ever does, with either kind of login. The override must arrive at `place`.
async fn drive(bodies: Bodies, habits: &[Habit], place: &str, mode: Option<&str>) -> Result<()> {
    for uses_session in [false, true] {
        let bmc = StandIn::serve(bodies.clone(), habits).await?;
        let mut driver = if uses_session { bmc.session_driver()? } else { bmc.driver()? };
        assert_eq!(driver.state().await?, Reading::On);
        driver.press(Button::Off).await?;
        assert_eq!(driver.state().await?, Reading::Off);
        driver.set_boot(Boot::NETWORK_ONCE).await?;
        for (button, reading) in [(Button::On, Reading::On), (Button::Shutdown, Reading::Off)] {
            driver.press(button).await?;
            assert_eq!(driver.state().await?, reading);
        }
        driver.rest().await;

        let boot = &bmc.body(place)["Boot"];
        assert_eq!([TARGET, ENABLED, MODE].map(|key| boot[key].as_str()), [Some("Pxe"), Some("Once"), mode], "{place}");
        assert!(bmc.seen(Method::PATCH, |it| it.path == place).into_iter().all(|is_there| is_there), "{place}");
        if place == DELL {
            assert_eq!(
                bmc.seen(Method::PATCH, |it| it.body["Boot"].get(MODE).is_some()),
                [false],
                "it queues a BIOS job"
            );
        }
        assert_eq!(bmc.state().logins, usize::from(uses_session));
        assert!(bmc.state().sessions.is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn whole_dumps_of_dell_hpe_lenovo_supermicro_and_nvidia() -> Result<()> {
    let Some(data) = data() else { return Ok(()) };
    let dumps: [(&str, &[Habit], &str, Option<&str>); 7] = [
        ("dell", &[RefusesMode(200)], DELL, Some("UEFI")),
        ("dell_multi_dpu", &[], DELL, Some("UEFI")),
        ("hpe", &[RefusesItsWeakEtag, RefusesIdentity, RefusesMode(400), WrapsSuccessInError], FIRST, Some("UEFI")),
        ("lenovo", &[NeedsIfMatch], FIRST, Some("UEFI")),
        ("supermicro", &[ResetsModeIfLeftOut], FIRST, Some("UEFI")),
        ("nvidia_viking", &[NeedsIfMatch, NeedsAllThreeFields], "/redfish/v1/Systems/DGX/SD", Some("UEFI")),
        ("nvidia_gb200", &[RefusesIfMatch], "/redfish/v1/Systems/System_0/Settings", None),
    ];
    for (name, habits, place, mode) in dumps {
        drive(bodies([data.join("libredfish-MIT").join(name)])?, habits, place, mode).await.context(name)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_dell_in_legacy_mode_and_older_supermicros() -> Result<()> {
    let Some(data) = data().map(|data| data.join("bmclib-Apache2")) else { return Ok(()) };
    drive(bodies([data.join("dell")])?, &[], DELL, Some("Legacy")).await?;
    for root in ["smc_1.14.0_serviceroot.json", "smc_1.9.0_serviceroot.json"] {
        let files = [root, "smc_1.14.0_systems.json", "smc_1.14.0_systems_1.json"].map(|name| data.join(name));
        drive(bodies(files)?, &[ResetsModeIfLeftOut], FIRST, Some("UEFI")).await.context(root)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_standard_system_alone_and_with_the_settings_of_nokia_and_lenovo() -> Result<()> {
    let Some(data) = data().map(|data| data.join("sushy-Apache2")) else { return Ok(()) };
    let system = "/redfish/v1/Systems/437XR1138R2";
    let mut alone = bodies([data.join("system.json")])?;
    alone.extend(plain_bodies().into_iter().filter(|(path, _)| path != FIRST));
    alone.insert("/redfish/v1/Systems".into(), json!({"Members": [{"@odata.id": system}]}));
    alone.get_mut(system).unwrap()["Boot"][TARGET] = json!("None");
    drive(alone.clone(), &[], system, Some("UEFI")).await?;

    for (vendor, place) in [("nokia", "/redfish/v1/Systems/Self/SD"), ("lenovo-se450", system)] {
        let mut all = alone.clone();
        all.extend(bodies([data.join(format!("settings-body-{vendor}.json"))])?);
        let link = read(&data.join(format!("settings-{vendor}.json")))?["@Redfish.Settings"].take();
        all.get_mut(system).unwrap()["@Redfish.Settings"] = link;
        drive(all, &[NeedsIfMatch], place, Some("UEFI")).await.context(vendor)?;
    }
    Ok(())
}

#[tokio::test]
async fn an_error_with_one_message_in_place_of_a_list_and_a_login_without_a_location() -> Result<()> {
    let Some(data) = data().map(|data| data.join("sushy-Apache2")) else { return Ok(()) };
    let bmc = StandIn::plain(&[]).await?;
    let error = read(&data.join("error_single_ext_info.json"))?;
    let message = error["error"]["@Message.ExtendedInfo"]["Message"].as_str().unwrap().to_owned();
    bmc.state().mishaps.push_back((Method::POST, 415, error));
    assert!(bmc.driver()?.press(Button::Off).await.unwrap_err().to_string().contains(&message));

    let mut headers = read(&data.join("session_creation_headers_no_location.json"))?;
    // They tell of a body that the dump lacks, and of a token that the stand-in does not know.
    headers.as_object_mut().unwrap().retain(|name, _| !["Content-Length", "X-Auth-Token"].contains(&&**name));
    bmc.state().login_headers = serde_json::from_value(headers)?;
    bmc.state().habits.push(GivesNoLocation);
    let mut driver = bmc.session_driver()?;
    assert_eq!(driver.state().await?, Reading::On);
    driver.rest().await;
    assert!(bmc.state().sessions.is_empty());
    Ok(())
}
