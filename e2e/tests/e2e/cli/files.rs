//! Manifests as people really save them.

use e2e::{Output, Scratch, binary, run, run_with_input};
use tokio::process::Command;

const CLEAN: &str = "apiVersion: retrytopology.dev/v1alpha1
kind: RetryTopology
metadata:
  name: orders
spec:
  connection: {secretRef: {name: rabbitmq}}
  queue:
    maxLength: 1000
  retry:
    delays:
      - 1s
      - 2s
";

async fn render(input: impl AsRef<[u8]>) -> Output {
    run_with_input(Command::new(binary("kubectl-retry")).args(["render", "-f", "-"]), input).await
}

#[tokio::test]
async fn every_way_of_saving_gives_the_same_result() {
    let clean = render(CLEAN).await.success();
    let other_kind = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\ndata: {1: a, on: b, c: }\n";
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        format!("# Orders\n---\n---\n# nothing\n---\n{}---\n", CLEAN.replace("1s\n", "1s # first\n\n")),
        format!("{other_kind}---\n{CLEAN}---\n- a list\n"),
        format!("{CLEAN}  parking:\n  bindings:\nstatus: {{parked: 3}}"),
        CLEAN.replace("1000", "1e3"),
        e2e::yaml(CLEAN).to_string(),
        serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [e2e::yaml(CLEAN)]}).to_string(),
    ];
    for variant in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(render(&variant).await.success(), clean, "{}", String::from_utf8_lossy(&variant));
    }
}

#[tokio::test]
async fn a_refusal_gives_the_file_the_line_and_the_field() {
    let cases = [
        ("- 2s", "- 2", "<stdin>:14: spec.retry.delays[1]: write whole"),
        ("maxLength", "maxLenght", "<stdin>:10: spec.queue.maxLenght: is not a known field"),
        ("1000", "many", "<stdin>:10: spec.queue.maxLength: invalid type"),
        ("  connection: {secretRef: {name: rabbitmq}}\n", "", "<stdin>:7: spec: missing field `connection`"),
        ("name: orders", "name: Orders", "<stdin>:6: metadata.name: must be"),
        ("v1alpha1", "v1", "<stdin>:3: apiVersion: must be retrytopology.dev/v1alpha1"),
        ("kind: RetryTopology", "kind: Retrytopology", "<stdin>:4: kind: must be RetryTopology"),
        ("  retry:", "  queue:", "<stdin>:11: spec.queue: is given twice"),
        ("    maxLength", "\tmaxLength", "<stdin>:10: "),
    ];
    for (right, wrong, refusal) in cases {
        let error = render(format!("kind: Other\r\n---\r\n{}", CLEAN.replace(right, wrong))).await.failure();
        assert!(error.contains(refusal), "{refusal} in {error}");
    }
    assert!(render("kind: Other").await.failure().contains("holds no RetryTopology"));
}

#[tokio::test]
async fn what_kubectl_takes_is_taken() {
    let shared = "kind: List\nconnection: &shared {secretRef: {name: rabbitmq}}\nitems:\n";
    let item = |i| {
        let head = "apiVersion: retrytopology.dev/v1alpha1, kind: RetryTopology";
        format!("- {{{head}, metadata: {{name: q{i}}}, spec: {{connection: *shared}}}}\n")
    };
    let list = render(shared.to_owned() + &(0..150).map(item).collect::<String>()).await.success();
    assert_eq!(list.matches("RetryTopology q").count(), 150);

    let clean = render(CLEAN).await.success();
    for other in ["kind: ConfigMap\ndata: {a: 1, a: 2}\n---\n".into(), "kind: Other\n---\n".repeat(2_000)] {
        assert_eq!(render(other + CLEAN).await.success(), clean);
    }
}

#[tokio::test]
async fn a_file_that_would_grow_past_a_limit_is_refused_in_little_memory() {
    let with_headers =
        |headers: String| format!("{CLEAN}  bindings:\n  - exchange: shop\n    headers: {headers}\n---\n");
    let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
    let doubling: String = (1..40).map(|i| format!("a{i}: &a{i} [*a{0}, *a{0}]\n", i - 1)).collect();
    let long = "x".repeat(1_000);
    let cases = [
        (
            with_headers(format!("{{list: {}}}", list("{a: 1}", 75_000))).repeat(4),
            ":1: this resource would take more than 4 MiB",
        ),
        (
            with_headers(format!("{}{}{}", format!("{{{long}: ").repeat(10), list("0", 200_000), "}".repeat(10))),
            "4 MiB",
        ),
        (format!("a0: &a0 [x]\n{doubling}"), "more than 500000 values"),
        (format!("a: &a {}\nb: {}", long.repeat(1_000), list("*a", 1_000)), "32 MiB of text"),
        (format!("a: &a {}\nb: {}\n---\n", long.repeat(30), list("*a", 1_000)).repeat(20), "past 256 MiB"),
        (format!("a: {}", "[".repeat(100) + &"]".repeat(100)), "more than 64 deep"),
        (format!("{CLEAN}---\n").repeat(10_001), "more than 10000 resources"),
    ];
    for (file, refusal) in cases {
        let mut command = Command::new("sh");
        command.args(["-c", "ulimit -d 200000; exec \"$0\" render -f -"]).arg(binary("kubectl-retry"));
        let error = run_with_input(&mut command, file).await.failure();
        assert!(error.contains(refusal), "{refusal} in {:.300}", error);
    }
}

#[tokio::test]
async fn a_folder_is_read_as_kubectl_reads_it() {
    let folder = Scratch::new("manifests");
    std::fs::create_dir(folder.join("inner")).unwrap();
    for (file, name) in [("b.yml", "second"), ("a.yaml", "first"), ("notes.txt", "never"), ("inner/c.yaml", "third")] {
        folder.write(file, CLEAN.replace("orders", name));
    }
    for (flag, names) in [("-f", "first, second,"), ("-Rf", "first, second, third,")] {
        let text = run(Command::new(binary("kubectl-retry")).args(["render", flag]).arg(folder.path())).await.success();
        let found: Vec<&str> =
            text.lines().filter_map(|line| line.strip_prefix("RetryTopology ")?.split(' ').next()).collect();
        assert_eq!(found.join(" "), names);
    }
}
