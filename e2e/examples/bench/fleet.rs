//! From `kubectl apply` to Ready, for one topology and for many, and what many cost to keep.

use std::time::Duration;

use e2e::{Vhost, condition, eventually};
use futures::{StreamExt, stream};
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::{
    bare::{Bare, names},
    judge, median, report,
    rig::Rig,
    seconds,
};

fn manifests(rig: &Rig, vhost: &Vhost, count: usize) -> Vec<Value> {
    names(&vhost.name, count).iter().map(|name| rig.manifest(vhost, name)).collect()
}

pub async fn single() {
    let rig = Rig::start().await;
    let idle = rig.memory("VmRSS");
    judge("Memory, idle", format!("{idle:.1} MiB"), "under 13 MiB", idle < 13.0);

    let bare = Bare::record(&rig).await;
    let (mut theirs, mut by_api, mut by_kubectl) = (Vec::new(), Vec::new(), Vec::new());
    for i in 0..9 {
        let vhost = rig.vhost(&format!("bare{i}")).await;
        theirs.push(bare.one_by_one(&vhost, &names("one", 1)).await);
        let one = manifests(&rig, &rig.vhost(&format!("api{i}")).await, 1);
        by_api.push(rig.until_ready(&one, async { drop(rig.t.apply_object(&one[0]).await) }).await);
        by_kubectl.push(rig.apply(&manifests(&rig, &rig.vhost(&format!("kubectl{i}")).await, 1)).await);
    }
    let theirs = median(theirs);
    let against = |ours: f64| {
        format!("{:.0} ms, {:.2} times its bare requests ({:.0} ms)", ours * 1e3, ours / theirs, theirs * 1e3)
    };
    report("One topology, from the API request to Ready", against(median(by_api)));
    report("The same, with kubectl's start-up", against(median(by_kubectl)));

    let (_, before) = rig.requests().await;
    rig.t.patch("api0-0", "spec: {retry: {delays: [5s, 45s, 5m]}}").await;
    rig.t.ready("api0-0").await;
    let writes = rig.requests().await.1 - before;
    report("Editing one delay", format!("{writes} broker write(s)"));
}

pub async fn bulk() {
    let rig = Rig::start().await;
    let vhost = rig.vhost("bulk").await;
    let ours = rig.apply(&manifests(&rig, &vhost, 200)).await;
    let definitions = vhost.api.get(&["definitions", &vhost.name]).await;
    drop(rig);
    let rig = Rig::start().await;
    let vhost = rig.vhost("bulk").await;
    let import = seconds(vhost.api.post(&["definitions", &vhost.name], definitions)).await;
    drop(rig);
    let result = format!("{ours:.1} s, {:.2} times the broker's definitions import ({import:.1} s)", ours / import);
    judge("200 topologies in one vhost", result, "at most 0.5 times", ours <= 0.5 * import);

    let rig = Rig::start().await;
    let ours = rig.apply(&manifests(&rig, &rig.vhost("hundred").await, 100)).await;
    repair_during_an_apply(&rig).await;
    drop(rig);
    let rig = Rig::start().await;
    let serial = Bare::record(&rig).await.one_by_one(&rig.vhost("hundred").await, &names("hundred", 100)).await;
    let result = format!("{ours:.1} s, {:.1} times faster than one after another ({serial:.0} s)", serial / ours);
    judge("100 topologies in one vhost", result, "10 times", serial >= 10.0 * ours);
}

async fn repair_during_an_apply(rig: &Rig) {
    const POLICY: &str = "retrytopology.in-use";
    let vhost = rig.vhost("busy").await;
    rig.apply(&[rig.manifest(&vhost, "in-use")]).await;
    let (new, policies) = (manifests(rig, &vhost, 100), vhost.list("policies").await.len());
    let unfinished = async || {
        let all = rig.t.topologies().list(&ListParams::default()).await.expect("a list");
        all.iter().filter(|resource| condition(&resource.data, "Ready")["status"] != "True").count()
    };

    rig.t.kubectl(&["apply", "-f", &rig.file(&new)]).await.success();
    eventually("the apply to begin", async || vhost.list("policies").await.len() > policies).await;
    vhost.delete("policies", POLICY).await;
    let before = unfinished().await;
    // In place of the resync, which may not come during the apply.
    rig.t.patch("in-use", "metadata: {annotations: {retrytopology.dev/reconcile-at: now}}").await;
    let is_back = async || vhost.api.try_get(&["policies", &vhost.name, POLICY]).await.is_ok();
    let repair = seconds(eventually("the repair", is_back)).await;
    let after = unfinished().await;

    let result = format!("Repaired in {repair:.1} s, with {after} of {before} unfinished topologies still to come");
    judge("A deleted policy during an apply of 100 in its vhost", result, "ahead of them", after >= before.max(1));
}

pub async fn fleet() {
    let rig = Rig::start().await;
    unrelated_secrets(&rig).await;
    keep(&rig, "1,000 topologies in 10 vhosts, beside 8,000 unrelated Secrets", 10, 100).await;
    drop(rig);
    keep(&Rig::start().await, "300 topologies in a vhost each", 300, 1).await;
}

async fn unrelated_secrets(rig: &Rig) {
    let filler = "x".repeat(16 * 1024);
    let create = async |i| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("other-{i}")}, "stringData": {"key": filler}});
        rig.t.apply_object(secret).await;
    };
    stream::iter(0..8_000).for_each_concurrent(16, create).await;
}

/// Applies the topologies, then restarts the operator and waits for a resync.
async fn keep(rig: &Rig, fleet: &str, vhosts: usize, per_vhost: usize) {
    let of_team = async |name: String| manifests(rig, &rig.vhost(&name).await, per_vhost);
    let all: Vec<Value> = stream::iter(names("team", vhosts)).map(of_team).buffered(4).concat().await;
    report(fleet, format!("Ready in {:.0} s", rig.apply(&all).await));
    let peak_of_apply = rig.memory("VmHWM");

    // Stopping waits for the last events to be written.
    rig.operator.stop().await;
    let before = rig.t.resource_versions().await;
    rig.start_operator().await;
    let passes = async |count: usize| {
        let so_far = async || rig.operator.metric("retrytopology_reconciles_total", &[]).await.unwrap_or(0.0) as usize;
        // Polling the metrics at a scraper's pace keeps it from being what is measured.
        while so_far().await < count * all.len() {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    passes(1).await;
    let (first_reads, _) = rig.requests().await;
    passes(2).await;
    let (reads, writes) = rig.requests().await;
    let changed = rig.t.resource_versions().await != before;
    let result =
        format!("{writes} broker writes, resources and events {}", if changed { "changed" } else { "unchanged" });
    judge("The same, in a restart and a resync", result, "no write", writes == 0 && !changed);
    report("Reads per vhost per resync", format!("{:.1}", (reads - first_reads) as f64 / vhosts as f64));

    let (at_rest, peak) = (rig.memory("VmRSS"), rig.memory("VmHWM"));
    let result = format!("{at_rest:.1} MiB; peaks of {peak:.1} in a restart and {peak_of_apply:.1} in the apply");
    judge("Memory", result, "under 64 MiB at the peak", peak.max(peak_of_apply) < 64.0);
}
