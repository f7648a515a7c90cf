//! The dashboard's files. They hold nothing of the lab, so they need no token.

use axum::{Router, http::header, routing::get};

const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! file {
    ($name:literal, $kind:expr) => {
        (concat!("/", $name), $kind, include_str!(concat!("../../../../dashboard/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../../../dashboard/index.html")),
    file!("style.css", STYLE),
    file!("layout.css", STYLE),
    file!("icon.svg", "image/svg+xml"),
    file!("actions.js", SCRIPT),
    file!("api.js", SCRIPT),
    file!("dom.js", SCRIPT),
    file!("lab.js", SCRIPT),
    file!("lists.js", SCRIPT),
    file!("login.js", SCRIPT),
    file!("machine.js", SCRIPT),
    file!("machines.js", SCRIPT),
    file!("main.js", SCRIPT),
    file!("pager.js", SCRIPT),
    file!("words.js", SCRIPT),
];

pub(super) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(path, kind, text)| {
        routes.route(path, get(move || async move { ([(header::CONTENT_TYPE, kind)], text) }))
    })
}
