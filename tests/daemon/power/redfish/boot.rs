//! The boot override.

use anyhow::Result;
use axum::http::Method;
use muster_core::power::{Boot, BootDevice, FaultKind};
use serde_json::{Value, json};

use super::stand_in::{ENABLED, Habit, MODE, SYSTEM, StandIn, TARGET, error};

const SETTINGS: &str = "/redfish/v1/Systems/1/Settings";

fn netboot() -> Value {
    json!({TARGET: "Pxe", ENABLED: "Once", MODE: "UEFI"})
}

async fn with_settings(boot: Value, habits: &[Habit]) -> Result<StandIn> {
    let bmc = StandIn::plain(habits).await?;
    bmc.edit(SYSTEM, |system| system["@Redfish.Settings"] = json!({"SettingsObject": {"@odata.id": SETTINGS}}));
    bmc.edit(SETTINGS, |settings| *settings = json!({"@odata.etag": "\"its-own\"", "Boot": boot}));
    Ok(bmc)
}

#[tokio::test]
async fn the_present_mode_goes_with_the_override() -> Result<()> {
    for (habit, mode) in [(Habit::ResetsModeIfLeftOut, "UEFI"), (Habit::NeedsAllThreeFields, "Legacy")] {
        let bmc = StandIn::plain(&[habit]).await?;
        bmc.edit(SYSTEM, |system| system["Boot"][MODE] = json!(mode));
        bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
        assert_eq!(
            bmc.seen(Method::PATCH, |it| it.body["Boot"].clone()),
            [json!({TARGET: "Pxe", ENABLED: "Once", MODE: mode})]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_mode_that_is_refused_is_left_out_even_if_the_status_is_200() -> Result<()> {
    for status in [400, 200] {
        let bmc = StandIn::plain(&[Habit::RefusesMode(status), Habit::NeedsIfMatch]).await?;
        bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
        assert_eq!(bmc.body(SYSTEM)["Boot"], netboot());
    }
    Ok(())
}

#[tokio::test]
async fn a_fall_to_legacy_is_undone_or_else_reported() -> Result<()> {
    let bmc = StandIn::plain(&[Habit::ResetsModeIfLeftOut]).await?;
    bmc.state().mishaps.push_back((Method::PATCH, 500, error("InternalError")));
    bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
    assert_eq!((bmc.body(SYSTEM)["Boot"].clone(), bmc.seen(Method::PATCH, |_| ()).len()), (netboot(), 3));

    bmc.state().habits.push(Habit::RefusesMode(400));
    let fault = bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await.unwrap_err();
    assert!(fault.to_string().contains("left the boot mode UEFI") && !fault.kind.may_pass(), "{fault}");
    Ok(())
}

#[tokio::test]
async fn an_override_that_does_not_read_back_is_a_failure() -> Result<()> {
    let bmc = StandIn::plain(&[Habit::ForgetsOverride]).await?;
    // As Supermicro shows an override that is spent.
    bmc.edit(SYSTEM, |system| system["Boot"][TARGET] = json!("Pxe"));
    let fault = bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await.unwrap_err();
    assert_eq!(fault.to_string(), r#"it takes the boot override Pxe, but then shows "Pxe", "Disabled""#);

    bmc.state().mishaps.push_back((Method::PATCH, 202, json!({})));
    assert_eq!(bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await.unwrap_err().kind, FaultKind::Busy);
    Ok(())
}

#[tokio::test]
async fn a_settings_object_with_the_fields_gets_them_with_its_own_etag() -> Result<()> {
    let bmc = with_settings(json!({TARGET: "None", ENABLED: "Disabled"}), &[Habit::NeedsIfMatch]).await?;
    bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
    let patches = bmc.seen(Method::PATCH, |it| (it.path.clone(), it.header("if-match")));
    assert_eq!(patches, [(SETTINGS.to_owned(), Some("\"its-own\"".to_owned()))]);
    assert_eq!(bmc.body(SETTINGS)["Boot"], netboot());
    Ok(())
}

#[tokio::test]
async fn a_settings_object_without_them_or_that_is_not_there_is_passed_over() -> Result<()> {
    let bmc = with_settings(json!({"BootOrder": []}), &[]).await?;
    bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
    bmc.state().bodies.remove(SETTINGS);
    bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
    assert_eq!(bmc.seen(Method::PATCH, |it| it.path.clone()), [SYSTEM, SYSTEM]);
    Ok(())
}

#[tokio::test]
async fn where_one_place_refuses_the_other_is_tried() -> Result<()> {
    for (boot, place) in [(json!({TARGET: "None"}), SYSTEM), (json!({}), SETTINGS)] {
        let bmc = with_settings(boot, &[Habit::TakesOverrideOnlyAt(place)]).await?;
        bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
        assert_eq!(bmc.body(place)["Boot"], netboot());
    }
    let bmc = with_settings(json!({}), &[Habit::TakesOverrideOnlyAt("neither")]).await?;
    let fault = bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await.unwrap_err();
    assert_eq!(fault.to_string(), "it answers 400 Bad Request: PropertyNotWritable");
    Ok(())
}

#[tokio::test]
async fn an_override_lasts_only_where_that_is_allowed() -> Result<()> {
    let (bmc, boot) = (StandIn::plain(&[]).await?, Boot { device: BootDevice::Disk, once: false });
    bmc.driver()?.set_boot(boot).await?;
    assert_eq!(bmc.body(SYSTEM)["Boot"], json!({TARGET: "Hdd", ENABLED: "Continuous", MODE: "UEFI"}));
    bmc.edit(SYSTEM, |it| it["Boot"][format!("{ENABLED}@Redfish.AllowableValues")] = json!(["Once", "Disabled"]));
    bmc.driver()?.set_boot(boot).await?;
    assert_eq!(bmc.body(SYSTEM)["Boot"][ENABLED], "Once");
    Ok(())
}
