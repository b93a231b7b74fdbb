//! The OpenAPI document, made from the operations that are served.

use super::operation::{Operation, Success};
use axum::http::Method;
use leveret_api::ErrorReply;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value as Json, json};

pub fn describe(operations: &[Operation]) -> Json {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for operation in operations {
        let method = operation.method.as_str().to_lowercase();
        for &path in &operation.paths {
            paths[path][&method] = describe_at(operation, &method, path, &mut schemas);
        }
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Leveret management API", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"password": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"password": {"type": "http", "scheme": "basic"}},
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn describe_at(operation: &Operation, method: &str, path: &str, schemas: &mut SchemaGenerator) -> Json {
    let segments = || path.trim_start_matches("/api").split('/').skip(1);
    let words: Vec<_> = segments().map(|segment| segment.replace('{', "by_").replace('}', "")).collect();
    let names = segments().filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let in_query = operation.queries.iter().flat_map(|query| query_parameters(query(schemas).as_value()));
    let parameters: Vec<_> = in_path.chain(in_query).collect();
    let mut described = json!({
        "operationId": format!("{method}_{}", words.join("_").replace('-', "_")),
        "tags": [words[0]],
        "summary": operation.summary,
        "parameters": parameters,
        "responses": responses(operation, schemas),
    });
    if let Some(body) = operation.body {
        described["requestBody"] = json!({"required": true, "content": json_content(body(schemas).into())});
    }
    if !operation.needs_login {
        described["security"] = json!([{}]);
    }
    described
}

/// One parameter for each field of a struct. No field of a query is required.
fn query_parameters(of_struct: &Json) -> Vec<Json> {
    let parameter = |(name, field): (&String, &Json)| {
        let mut schema = field.clone();
        // A field's `None` is a parameter that is left out, and never the word `null`.
        if let Some(types) = field["type"].as_array() {
            schema["type"] = types.iter().find(|&it| it != "null").cloned().into();
        }
        let description = schema.as_object_mut().and_then(|schema| schema.remove("description"));
        let mut parameter = json!({"name": name, "in": "query", "required": false, "schema": schema});
        if let Some(description) = description {
            parameter["description"] = description;
        }
        parameter
    };
    of_struct["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

fn responses(operation: &Operation, schemas: &mut SchemaGenerator) -> Json {
    let mut responses = match operation.method {
        _ if !operation.successes.is_empty() => Map::new().into(),
        Method::PUT => json!({"201": {"description": "Created"}, "204": {"description": "It existed"}}),
        Method::DELETE => json!({"204": {"description": "Done"}}),
        _ => json!({"200": {"description": "The answer", "content": {"application/json": {}}}}),
    };
    for success in &operation.successes {
        let (status, response) = match *success {
            Success::Json(schema) => {
                (200, json!({"description": "The answer", "content": json_content(schema(schemas).into())}))
            }
            Success::Stream { description } => {
                (200, json!({"description": description, "content": {"application/octet-stream": {}}}))
            }
            Success::Empty { status, description } => (status, json!({"description": description})),
        };
        responses[status.to_string()] = response;
    }
    let error = json_content(schemas.subschema_for::<ErrorReply>().into());
    responses["4XX"] = json!({"description": "Refused; nothing has changed", "content": error});
    responses
}

fn json_content(schema: Json) -> Json {
    json!({"application/json": {"schema": schema}})
}
