//! `auth = "session"`.

use anyhow::Result;
use axum::http::Method;
use muster_core::power::{Boot, Button, FaultKind, Reading};
use serde_json::json;

use super::stand_in::{Habit, StandIn, error};

#[tokio::test]
async fn basic_auth_opens_no_session() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
    assert!(bmc.seen(Method::POST, |_| ()).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_hundred_operations_of_which_some_fail_never_have_two_sessions() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    let (mut driver, mut failures) = (bmc.session_driver()?, 0);
    for round in 0..100 {
        let method = [Method::GET, Method::PATCH, Method::DELETE, Method::POST].get(round % 7).cloned();
        bmc.state().mishaps = method.into_iter().map(|method| (method, 503, error("RAC0218"))).collect();
        let outcome = async { driver.set_boot(Boot::NETWORK_ONCE).await.and(driver.press(Button::On).await) }.await;
        failures += usize::from(outcome.is_err());
        assert!(bmc.state().sessions.len() <= 1);
        driver.rest().await;
        assert_eq!(bmc.state().sessions.len(), usize::from(round % 7 == 2), "round {round}");
    }
    assert!(failures > 40, "{failures}");
    assert!(bmc.state().seen.iter().all(|seen| seen.header("authorization").is_none()));
    Ok(())
}

#[tokio::test]
async fn a_session_is_ended_however_its_place_is_told() -> Result<()> {
    for habit in [Habit::GivesNoLocation, Habit::LocatesSessionByItsOwnName, Habit::ClosesItsRoot] {
        let bmc = StandIn::plain(&[habit]).await?;
        let mut driver = bmc.session_driver()?;
        driver.state().await?;
        assert_eq!(bmc.state().sessions.len(), 1);
        driver.rest().await;
        assert!(bmc.state().sessions.is_empty(), "{habit:?}");
    }
    Ok(())
}

#[tokio::test]
async fn sessions_are_made_where_the_root_says() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    bmc.edit("/redfish/v1", |root| root["Links"]["Sessions"]["@odata.id"] = json!("/redfish/v1/Sessions"));
    assert_eq!(bmc.session_driver()?.state().await?, Reading::On);
    assert_eq!(bmc.seen(Method::POST, |it| it.path.clone()), ["/redfish/v1/Sessions"]);
    Ok(())
}

#[tokio::test]
async fn a_refused_session_is_followed_by_one_new_login() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    let mut driver = bmc.session_driver()?;
    driver.state().await?;
    bmc.state().sessions.clear();
    assert_eq!(driver.state().await?, Reading::On);
    assert_eq!(bmc.state().logins, 2);

    bmc.state().mishaps = vec![(Method::PATCH, 401, error("NoValidSession")); 9].into();
    assert_eq!(driver.set_boot(Boot::NETWORK_ONCE).await.unwrap_err().kind, FaultKind::Unsupported);
    driver.rest().await;
    assert_eq!(bmc.state().logins, 3);
    assert!(bmc.state().sessions.is_empty());
    Ok(())
}
