//! A router and its OpenAPI document, built together so that they cannot differ.

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    handler::Handler,
    http::{Method, StatusCode, header},
    middleware::{self, Next},
    response::Response,
    routing::{MethodFilter, get, on},
};
use serde_json::{Value, json};

use super::{
    ErrorBody,
    described::{DescribedHandler, Schemas},
    error::refusal,
    gate::{self, Need},
};
use crate::app::App;

#[derive(Default)]
pub(super) struct Operations {
    router: Router<App>,
    paths: Value,
    schemas: Schemas,
}

impl Operations {
    /// `route` is a method, a space and a path.
    pub fn add<H, Parts: 'static, Arguments>(mut self, need: Need, route: &str, summary: &str, handler: H) -> Self
    where
        H: Handler<Parts, App> + DescribedHandler<Arguments>,
    {
        let (method, path) = route.split_once(' ').expect("a route has a method");
        let filter = method.parse::<Method>().ok().and_then(|it| MethodFilter::try_from(it).ok());
        let words = || path.split(['/', '-']).skip(2).map(|word| word.replace("{name}", "one"));
        let mut operation = json!({
            "operationId": Vec::from_iter([method.to_lowercase()].into_iter().chain(words())).join("_"),
            "tags": [path.split('/').nth(2)],
            "summary": summary,
            "description": need.in_words(),
            "parameters": Vec::from_iter(path.contains("{name}").then(name_in_path)),
            "responses": {
                "4XX": self.schemas.answer::<ErrorBody>("It is refused, and nothing is changed"),
                "503": self.schemas.answer::<ErrorBody>("The disk or a BMC has failed"),
            },
        });
        H::describe(&mut operation, &mut self.schemas);
        let has_query = operation["parameters"].as_array().is_some_and(|all| all.iter().any(|it| it["in"] == "query"));
        let takes = Takes { query: has_query, body: operation.get("requestBody").is_some() };
        let guarded = on(filter.expect("a route's method is a usual one"), handler)
            .route_layer(middleware::from_fn_with_state(takes, refuse_the_unread))
            .route_layer(middleware::from_fn_with_state(need, gate::admit));
        self.router = self.router.route(path, guarded);
        self.paths[path][method.to_lowercase()] = operation;
        self
    }

    pub fn into_router(self) -> Router<App> {
        let document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "muster",
                "version": env!("CARGO_PKG_VERSION"),
                "description": "Within /v1, routes and fields are added, and none is removed or changes its meaning.",
            },
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.definitions(),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        });
        // As text, which is a tenth of its size as a tree.
        let document = bytes::Bytes::from(format!("{document:#}\n"));
        let served = move || async move { ([(header::CONTENT_TYPE, "application/json")], document) };
        self.router.route("/v1/openapi.json", get(served))
    }
}

#[derive(Clone, Copy)]
struct Takes {
    query: bool,
    body: bool,
}

/// A `dry_run` in the part of a request that its handler does not read must not pass for one.
async fn refuse_the_unread(State(takes): State<Takes>, request: Request, next: Next) -> Response {
    let unread = |part| refusal(StatusCode::BAD_REQUEST, format!("this route takes no {part}; see /v1/openapi.json"));
    if !takes.query && request.uri().query().is_some_and(|query| !query.is_empty()) {
        return unread("query");
    }
    if takes.body {
        return next.run(request).await;
    }
    let (head, body) = request.into_parts();
    match to_bytes(body, 16).await {
        Ok(body) if matches!(body.trim_ascii(), b"" | b"{}" | b"null") => {
            next.run(Request::from_parts(head, Body::empty())).await
        }
        _ => unread("body"),
    }
}

fn name_in_path() -> Value {
    json!({
        "name": "name",
        "in": "path",
        "required": true,
        "description": "For a machine, also the MAC of any of its cards",
        "schema": {"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._:-]{0,62}$"},
    })
}
