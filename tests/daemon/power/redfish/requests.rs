//! ETags, encodings, errors and links.

use anyhow::Result;
use axum::http::Method;
use muster_core::power::{Boot, Button, FaultKind, Reading};
use serde_json::json;

use super::stand_in::{Habit, PASSWORD, SYSTEM, StandIn, TARGET, error};

#[tokio::test]
async fn a_patch_has_the_etag_then_its_strong_form_then_none_and_never_an_empty_one() -> Result<()> {
    let cases: [(&[Habit], &[Option<&str>]); 5] = [
        (&[Habit::NeedsIfMatch], &[Some("\"0\"")]),
        (&[Habit::RefusesItsWeakEtag, Habit::NeedsIfMatch], &[Some("W/\"0\""), Some("\"0\"")]),
        (&[Habit::RefusesItsWeakEtag, Habit::RefusesIfMatch], &[Some("W/\"0\""), Some("\"0\""), None]),
        (&[Habit::GivesEmptyEtag], &[None]),
        (&[Habit::GivesEmptyEtag, Habit::NeedsIfMatch], &[None, Some("*")]),
    ];
    for (habits, expected) in cases {
        let bmc = StandIn::plain(habits).await?;
        bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await?;
        let sent = bmc.seen(Method::PATCH, |it| it.header("if-match"));
        assert_eq!(sent.iter().map(Option::as_deref).collect::<Vec<_>>(), expected, "{habits:?}");
        assert_eq!(bmc.body(SYSTEM)["Boot"][TARGET], "Pxe");
    }
    Ok(())
}

#[tokio::test]
async fn an_etag_that_has_gone_stale_means_try_again() -> Result<()> {
    let bmc = StandIn::plain(&[Habit::NeedsIfMatch]).await?;
    bmc.state().mishaps.push_back((Method::PATCH, 412, error("PreconditionFailed")));
    assert_eq!(bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await.unwrap_err().kind, FaultKind::Busy);
    Ok(())
}

#[tokio::test]
async fn identity_encoding_is_asked_for_until_it_is_refused() -> Result<()> {
    let bmc = StandIn::plain(&[Habit::RefusesIdentity]).await?;
    assert_eq!(bmc.driver()?.state().await?, Reading::On);
    assert_eq!(bmc.seen(Method::GET, |it| it.header("accept-encoding")), [Some("identity".into()), None, None, None]);
    Ok(())
}

#[tokio::test]
async fn an_error_in_a_200_is_one_unless_it_says_success() -> Result<()> {
    let bmc = StandIn::plain(&[Habit::WrapsSuccessInError]).await?;
    let mut driver = bmc.driver()?;
    driver.press(Button::Off).await?;
    let note = json!({"MessageId": "IDRAC.2.4.SYS413", "Severity": "Informational"});
    bmc.state().mishaps.push_back((Method::POST, 200, json!({"error": {"@Message.ExtendedInfo": [note]}})));
    driver.press(Button::Off).await?;

    let message = json!({"MessageId": "IDRAC.2.4.SYS011", "Message": "No\nway", "Severity": "Warning"});
    bmc.state().mishaps.push_back((Method::POST, 200, json!({"error": {"@Message.ExtendedInfo": message}})));
    let said = driver.press(Button::On).await.unwrap_err().to_string();
    assert!(said.contains("200 OK, but with an error: No") && said.ends_with("way (SYS011)"), "{said}");
    assert!(!said.contains('\n'));
    Ok(())
}

#[tokio::test]
async fn a_bmc_that_asks_for_patience_is_busy_and_is_not_asked_in_other_ways() -> Result<()> {
    let answers = [
        (400, "UnableToModifyDuringSystemPOST"),
        (400, "InvalidOperationForSystemState"),
        (500, "SYS518"),
        (200, "SYS518"),
        (409, "ActionParameterValueConflict"),
        (503, "GeneralError"),
    ];
    let bmc = StandIn::plain(&[]).await?;
    for (status, id) in answers {
        bmc.state().mishaps.push_back((Method::PATCH, status, error(id)));
        let fault = bmc.driver()?.set_boot(Boot::NETWORK_ONCE).await.unwrap_err();
        assert!(fault.kind == FaultKind::Busy && fault.to_string().contains(id), "{fault:?}");
    }
    assert_eq!(bmc.seen(Method::PATCH, |_| ()).len(), answers.len());
    Ok(())
}

#[tokio::test]
async fn a_link_to_another_origin_is_not_followed() -> Result<()> {
    let other = StandIn::plain(&[]).await?;
    let links = [
        ("/redfish/v1", "/Systems/@odata.id"),
        ("/redfish/v1", "/Links/Sessions/@odata.id"),
        ("/redfish/v1/Systems", "/Members/0/@odata.id"),
        (SYSTEM, "/Actions/#ComputerSystem.Reset/target"),
    ];
    for ((path, link), scheme) in links.into_iter().zip(["http:", ""].into_iter().cycle()) {
        let bmc = StandIn::plain(&[]).await?;
        bmc.edit(path, |body| {
            let link = body.pointer_mut(link).unwrap();
            *link = json!(format!("{scheme}//{}{}", other.address, link.as_str().unwrap()));
        });
        let fault = bmc.session_driver()?.press(Button::Off).await.unwrap_err();
        assert!(fault.kind == FaultKind::Misconfigured && fault.to_string().contains("it links to"), "{fault:?}");
    }
    assert!(other.state().seen.is_empty());

    other.edit("/redfish/v1/Systems", |it| {
        it["Members"][0]["@odata.id"] = json!(format!("http://{}{SYSTEM}", other.address))
    });
    assert_eq!(other.driver()?.state().await?, Reading::On);
    Ok(())
}

#[tokio::test]
async fn a_wrong_password_is_sent_once() -> Result<()> {
    for keys in ["password = 'wrong'", "password = 'wrong', auth = 'session'"] {
        let bmc = StandIn::plain(&[]).await?;
        let mut driver = bmc.driver_with("", keys)?;
        assert_eq!(driver.set_boot(Boot::NETWORK_ONCE).await.unwrap_err().kind, FaultKind::LoginRefused);
        driver.rest().await;
        assert_eq!(bmc.state().refused_passwords, 1, "{keys}");
    }
    Ok(())
}

#[tokio::test]
async fn a_login_that_is_refused_with_400_is_a_refused_one_and_is_not_quoted() -> Result<()> {
    let bmc = StandIn::plain(&[]).await?;
    bmc.state().mishaps.push_back((Method::POST, 400, json!({"error": {"message": format!("{PASSWORD} is wrong")}})));
    let fault = bmc.session_driver()?.state().await.unwrap_err();
    assert!(fault.kind == FaultKind::LoginRefused && fault.to_string().ends_with("*** is wrong"), "{fault:?}");
    Ok(())
}
