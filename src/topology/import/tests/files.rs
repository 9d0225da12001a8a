use serde_json::{Value, json};

use super::{Shape, assert_noted};
use crate::topology::import::{DefinitionsError, MAX_DEFINITIONS_BYTES, read_definitions};

fn vhost_of(file: &Value, asked: Option<&str>) -> Result<(String, usize), DefinitionsError> {
    read_definitions(&file.to_string(), asked, None).map(|vhost| (vhost.name, vhost.notes.len()))
}

#[test]
fn the_vhost_is_the_one_asked_for_or_the_only_one_and_a_guess_is_noted() {
    let file = |vhosts: &[&str]| json!({"queues": Value::from_iter(vhosts.iter().map(|it| json!({"name": "q", "vhost": it})))});
    assert_eq!(vhost_of(&file(&["shop"]), None), Ok(("shop".into(), 0)));
    assert_eq!(vhost_of(&file(&["shop", "/"]), None), Ok(("/".into(), 1)));
    assert_eq!(vhost_of(&file(&["shop", "/"]), Some("shop")), Ok(("shop".into(), 0)));
    assert!(vhost_of(&file(&["a", "b"]), None).unwrap_err().to_string().contains("\"a\", \"b\""));
    let mut single = json!({"queues": [{"name": "q"}]});
    assert_eq!(vhost_of(&single, None), Ok(("/".into(), 1)));
    single["original_vhost_name"] = "shop".into();
    assert_eq!(vhost_of(&single, None), Ok(("shop".into(), 0)));
}

#[test]
fn other_vhosts_have_no_say_and_the_default_queue_type_has() {
    let file = json!({
        "vhosts": [{"name": "/", "metadata": {"default_queue_type": "quorum"}}, {"name": "other"}],
        "queues": [{"name": "q", "vhost": "/", "arguments": []}],
        "exchanges": null,
        "policies": [{"name": "p", "vhost": "other", "pattern": "", "definition": {"message-ttl": 1}}],
        "parameters": [{
            "component": "operator_policy", "name": "cap", "vhost": "/",
            "value": {"pattern": "q", "definition": {"delivery-limit": 5}},
        }],
    });
    assert_eq!(
        json!(Shape(file).resource("q").spec.queue),
        json!({"type": "quorum", "deliveryLimit": 5, "arguments": {}})
    );
}

#[test]
fn a_policy_that_may_apply_is_noted() {
    let shape = Shape::new().queue("q", json!({})).policy("q", json!({"max-length": 1}));
    assert_noted(&shape.clone().policy("^q", json!({"max-length": 2})).resource("q").notes, "it ties");
    assert_noted(&shape.policy("((a?){999}){999}", json!({"max-length": 2})).resource("q").notes, "not tried");
}

#[test]
fn an_error_names_the_place_and_quotes_no_password() {
    let cases = [
        (r#"{"users": [{"password": "hunter2"}], "queues": [{"name": "q", "durable": 1}]}"#, "queues[0].durable"),
        (r#"{"users": [{"password": hunter2}]}"#, "not JSON"),
        (r#"{"users": [{"password": "hunter2"}]}"#, "declares no queue"),
        (r#"{"parameters": ["amqp://app:hunter2@mq"]}"#, "line 1 column"),
        (r#"{"queues": [{"name": "q", "arguments": {"x-message-ttl": "5"}}]}"#, "queues[0].arguments: x-message-ttl"),
        (r#""hunter2""#, "line 1 column"),
        (r#"{"queues": [{"name": "q"}]} hunter2"#, "trailing characters"),
    ];
    for (file, cause) in cases {
        let error = read_definitions(file, None, None).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    let large = " ".repeat(MAX_DEFINITIONS_BYTES + 1);
    assert_eq!(read_definitions(&large, None, None).unwrap_err(), DefinitionsError::TooLarge);
}
