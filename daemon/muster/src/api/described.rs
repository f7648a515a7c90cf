//! What a handler's arguments and result say of its operation.

use axum::{
    Extension, Json,
    extract::{Path, Query, State, rejection::JsonRejection},
    http::HeaderMap,
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::ApiError;

/// A field with a default is optional in a request, and certain in an answer.
pub(super) struct Schemas {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

impl Default for Schemas {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self {
            requests: settings.clone().for_deserialize().with(|it| it.inline_subschemas = true).into_generator(),
            answers: settings.for_serialize().into_generator(),
        }
    }
}

impl Schemas {
    pub fn answer<T: JsonSchema>(&mut self, description: &str) -> Value {
        json!({"description": description, "content": {"application/json": {"schema": self.of_answer::<T>()}}})
    }

    pub fn of_answer<T: JsonSchema>(&mut self) -> Value {
        self.answers.subschema_for::<T>().into()
    }

    pub fn definitions(mut self) -> Map<String, Value> {
        self.answers.take_definitions(true)
    }
}

pub(super) trait Argument {
    fn describe(_operation: &mut Value, _schemas: &mut Schemas) {}
}

pub(super) trait Answer {
    /// As a response of OpenAPI's.
    fn describe(schemas: &mut Schemas) -> Value;
}

impl<T> Argument for State<T> {}
impl<T> Argument for Path<T> {}
impl<T> Argument for Extension<T> {}
impl Argument for HeaderMap {}

impl<T: JsonSchema> Argument for Query<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        let query = Value::from(schemas.requests.subschema_for::<T>());
        let parameter = |(name, schema): (&String, &Value)| {
            let required = query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            let description = schema["description"].as_str().unwrap_or_default();
            json!({"name": name, "in": "query", "required": required, "description": description, "schema": not_null(schema)})
        };
        let parameters = query["properties"].as_object().into_iter().flatten().map(parameter);
        operation["parameters"].as_array_mut().expect("an operation has the list").extend(parameters);
    }
}

/// A query can leave a parameter out, but has no `null`.
fn not_null(schema: &Value) -> Value {
    let mut schema = schema.clone();
    for list in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(list) {
            choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        }
    }
    schema
}

impl<T: JsonSchema> Argument for Result<Json<T>, JsonRejection> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        let schema = schemas.requests.subschema_for::<T>();
        operation["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": schema}}});
    }
}

impl<T: JsonSchema> Answer for Json<T> {
    fn describe(schemas: &mut Schemas) -> Value {
        schemas.answer::<T>("Done")
    }
}

impl<T: Answer> Answer for Result<T, ApiError> {
    fn describe(schemas: &mut Schemas) -> Value {
        T::describe(schemas)
    }
}

pub(super) trait DescribedHandler<Arguments> {
    fn describe(operation: &mut Value, schemas: &mut Schemas);
}

macro_rules! described_handler {
    ($($argument:ident),+) => {
        impl<F, Answered, $($argument: Argument),+> DescribedHandler<($($argument,)+)> for F
        where
            F: Fn($($argument),+) -> Answered,
            Answered: Future<Output: Answer>,
        {
            fn describe(operation: &mut Value, schemas: &mut Schemas) {
                $($argument::describe(operation, schemas);)+
                operation["responses"]["200"] = <Answered::Output as Answer>::describe(schemas);
            }
        }
    };
}

described_handler!(A);
described_handler!(A, B);
described_handler!(A, B, C);
described_handler!(A, B, C, D);
