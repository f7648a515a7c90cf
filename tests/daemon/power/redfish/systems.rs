//! Finding the system, and its reset types.

use anyhow::Result;
use axum::http::Method;
use muster_core::power::{Button, FaultKind, Reading};
use serde_json::{Value, json};

use super::stand_in::{PASSWORD, SYSTEM, StandIn};

const SECOND: &str = "/redfish/v1/Systems/2";
const TYPES: &str = "ResetType@Redfish.AllowableValues";

fn list(bmc: &StandIn, systems: &[&str]) {
    bmc.edit("/redfish/v1/Systems", |it| it["Members"] = systems.iter().map(|it| json!({"@odata.id": it})).collect());
}

fn edit_action(bmc: &StandIn, change: impl FnOnce(&mut Value)) {
    bmc.edit(SYSTEM, |system| change(&mut system["Actions"]["#ComputerSystem.Reset"]));
}

#[tokio::test]
async fn of_several_systems_the_one_that_can_boot_is_taken_and_else_the_operator_is_asked() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    list(&bmc, &[SECOND, SYSTEM]);
    let asks = format!("it has several systems; end the address with one of {SECOND}, {SYSTEM}");
    assert_eq!(bmc.driver()?.state().await.unwrap_err().to_string(), asks);

    bmc.edit(SECOND, |board| board["PowerState"] = json!("Off"));
    assert_eq!(bmc.driver()?.state().await?, Reading::On);

    let twin = bmc.body(SYSTEM);
    bmc.edit(SECOND, |second| (second["Boot"], second["Actions"]) = (twin["Boot"].clone(), twin["Actions"].clone()));
    assert_eq!(bmc.driver()?.press(Button::Off).await.unwrap_err().to_string(), asks);
    assert_eq!(bmc.driver_with(SECOND, &format!("password = '{PASSWORD}'"))?.state().await?, Reading::Off);
    Ok(())
}

#[tokio::test]
async fn a_system_that_is_not_there_is_answered_with_those_that_are() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    let fault = bmc.driver_with(SECOND, &format!("password = '{PASSWORD}'"))?.state().await.unwrap_err();
    assert_eq!(fault.to_string(), format!("it has no system {SECOND}, but {SYSTEM}; mend the address"));
    Ok(())
}

#[tokio::test]
async fn a_system_is_looked_for_once_and_again_when_it_has_moved() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    let mut driver = bmc.driver()?;
    driver.state().await?;
    driver.state().await?;
    assert_eq!(bmc.seen(Method::GET, |it| it.path.clone()), ["/redfish/v1", "/redfish/v1/Systems", SYSTEM, SYSTEM]);

    bmc.state().bodies.remove(SYSTEM);
    bmc.edit(SECOND, |system| system["PowerState"] = json!("Off"));
    list(&bmc, &[SECOND]);
    assert_eq!(driver.state().await?, Reading::Off);
    Ok(())
}

#[tokio::test]
async fn only_off_is_read_as_off() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    let states = [("PoweringOff", Some(Reading::Changing)), ("Paused", Some(Reading::On)), ("Unknown", None)];
    for (state, reading) in states.map(|(state, it)| (json!(state), it)).into_iter().chain([(Value::Null, None)]) {
        bmc.edit(SYSTEM, |system| system["PowerState"] = state);
        assert_eq!(bmc.driver()?.state().await.ok(), reading);
    }
    Ok(())
}

#[tokio::test]
async fn reset_types_are_taken_from_action_info() -> Result<()> {
    let (bmc, info) = (StandIn::plain(&[]).await?, "/redfish/v1/Systems/1/Info");
    edit_action(&bmc, |action| (action[TYPES], action["@Redfish.ActionInfo"]) = (Value::Null, json!(info)));
    bmc.driver()?.press(Button::On).await?;
    bmc.edit(info, |info| info["Parameters"] = json!([{"Name": "ResetType", "AllowableValues": ["ForceOn"]}]));
    bmc.driver()?.press(Button::On).await?;
    assert_eq!(bmc.seen(Method::POST, |it| it.body["ResetType"].clone()), ["On", "ForceOn"]);
    assert_eq!(bmc.driver()?.press(Button::Shutdown).await.unwrap_err().kind, FaultKind::Unsupported);
    Ok(())
}

#[tokio::test]
async fn the_power_button_is_pushed_only_where_it_leads_the_right_way() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    edit_action(&bmc, |action| action[TYPES] = json!(["PushPowerButton", "ForceOff"]));
    let mut driver = bmc.driver()?;
    for (button, reading) in [(Button::Shutdown, Reading::Off), (Button::On, Reading::On)] {
        for _ in 0..2 {
            driver.press(button).await?;
            assert_eq!(driver.state().await?, reading);
        }
    }
    assert_eq!(bmc.seen(Method::POST, |it| it.body["ResetType"].clone()), ["PushPowerButton"; 2]);
    Ok(())
}
