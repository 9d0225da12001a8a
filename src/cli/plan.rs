use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use console::Style;
use kube::ResourceExt;
use serde::Serialize;

use super::{
    access::{Cluster, ClusterFlags, Link},
    files::{FileFlags, Manifest, check_distinct},
    output::{ClosedPipe, OutputFlag, say, say_in},
};
use crate::{
    api::Stored,
    connection::Reference,
    topology::{self, Claim, Obstacle, Owner, Policy, Purpose, Snapshot, Step, check_unchanged},
};

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    output: OutputFlag,
}

#[derive(Default, Serialize)]
struct Outcome {
    resource: String,
    vhost: String,
    steps: Vec<Change>,
    notes: Vec<String>,
    /// Why the operator would change nothing.
    refusal: Option<String>,
}

#[derive(Serialize)]
struct Change {
    #[serde(skip)]
    sign: char,
    step: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<String>,
}

/// A vhost is read once, however many resources it has.
struct Vhost<'a> {
    snapshot: Snapshot,
    manifests: Vec<&'a Manifest>,
    planned: HashSet<Step>,
}

impl Plan {
    pub async fn run(self, flags: &ClusterFlags) -> Result<ExitCode> {
        let manifests = self.files.read()?;
        let cluster = flags.connect().await?;
        let owners = check_against_cluster(&manifests, &cluster, flags.namespace.as_deref()).await?;
        let (mut urls, mut vhosts, mut outcomes) = (HashMap::new(), HashMap::new(), Vec::new());
        for (manifest, owner) in manifests.iter().zip(owners) {
            let spec = &manifest.spec;
            let mut outcome = Outcome { resource: owner.to_string(), vhost: spec.vhost.clone(), ..Outcome::default() };
            if spec.suspend {
                outcome.notes.push("It is suspended, so the broker is left alone.".into());
            } else {
                // By namespace too, as each needs its own grant.
                let key = (Reference::of(&spec.connection, &owner.namespace)?, owner.namespace.clone(), &spec.vhost);
                if let Entry::Vacant(new) = urls.entry(key.clone()) {
                    let place = || manifest.place("spec.connection");
                    let link = Link::open(&cluster, &owner.namespace, spec).await.with_context(place)?;
                    if let Entry::Vacant(new) = vhosts.entry((new.insert(link.address()).clone(), &spec.vhost)) {
                        let snapshot = link.snapshot(false).await.with_context(place)?;
                        new.insert(Vhost { snapshot, manifests: Vec::new(), planned: HashSet::new() });
                    }
                }
                let vhost = vhosts.get_mut(&(urls[&key].clone(), &spec.vhost)).expect("just read");
                vhost.plan(&cluster, manifest, owner, &mut outcome).await;
            }
            outcomes.push(outcome);
        }
        vhosts.values().try_for_each(|vhost| check_distinct(vhost.manifests.iter().copied()))?;

        match self.output.print(&outcomes, |outcomes| outcomes.iter().try_for_each(Outcome::print)) {
            // The exit code is the answer, whoever reads the rest.
            Err(error) if !error.is::<ClosedPipe>() => Err(error),
            _ if outcomes.iter().any(|outcome| outcome.refusal.is_some()) => Ok(2.into()),
            _ => Ok(u8::from(outcomes.iter().any(|outcome| !outcome.steps.is_empty())).into()),
        }
    }
}

/// What kubectl and the API server would refuse, given what is stored. Returns whose each manifest is.
async fn check_against_cluster(manifests: &[Manifest], cluster: &Cluster, asked: Option<&str>) -> Result<Vec<Owner>> {
    let (mut stored, mut owners) = (HashMap::new(), Vec::new());
    for manifest in manifests {
        let namespace = manifest.namespace.as_deref().unwrap_or(&cluster.namespace);
        if let Some(asked) = asked.filter(|asked| *asked != namespace) {
            bail!(
                "{}: metadata.namespace is {namespace:?}, but --namespace is {asked:?}",
                manifest.place("metadata.namespace")
            );
        }
        if let Entry::Vacant(entry) = stored.entry(namespace) {
            let resources = cluster.list(Some(namespace)).await?.into_iter();
            entry.insert(resources.map(|resource| (resource.name_any(), resource)).collect::<HashMap<_, Stored>>());
        }
        if let Some(Ok(old)) = stored[namespace].get(&manifest.name).map(|resource| &resource.spec) {
            check_unchanged(&manifest.name, old, &manifest.spec).map_err(|error| manifest.refusal(&error))?;
        }
        owners.push(Owner { namespace: namespace.into(), name: manifest.name.clone() });
    }
    Ok(owners)
}

impl<'a> Vhost<'a> {
    async fn plan(&mut self, cluster: &Cluster, manifest: &'a Manifest, owner: Owner, outcome: &mut Outcome) {
        self.manifests.push(manifest);
        let (topology, snapshot) = (&manifest.topology, &self.snapshot);
        let claim = Claim { owner, names: topology.names.clone() };
        let standing = cluster.standing(&claim, &topology.vhost, snapshot).await;
        let plan = topology::plan(topology, &claim.owner, &standing, snapshot);
        if let Some(problem) = Obstacle::together(&plan.obstacles, &claim.owner).filter(|_| plan.is_refused) {
            return outcome.refusal = Some(format!("{}: {problem}", problem.reason));
        }
        // Topologies share source exchanges.
        let steps = plan.steps.iter().filter(|step| self.planned.insert((*step).clone()));
        outcome.steps = steps.map(|step| Change::new(step, snapshot)).collect();
        if plan.purpose == Purpose::Adopt {
            outcome.notes.push(format!("Queue {:?} exists, and is adopted with its messages.", topology.names.queue));
        }
        outcome.notes.extend(
            plan.draining.iter().map(|queue| format!("Queue {queue:?} drains, and is deleted once it is empty.")),
        );
        let problems = plan.obstacles.iter().map(|obstacle| obstacle.problem(&claim.owner));
        outcome.notes.extend(problems.map(|problem| format!("Not Ready, with {}: {problem}", problem.reason)));
        outcome.notes.extend(plan.notices.into_iter().chain(plan.warnings));
    }
}

impl Change {
    fn new(step: &Step, snapshot: &Snapshot) -> Self {
        let (sign, keys) = match step {
            Step::PutPolicy(policy) => {
                let old = snapshot.policy(&policy.name);
                (if old.is_some() { '~' } else { '+' }, changed_keys(old, policy))
            }
            Step::RefreshPolicy(_) => ('~', Vec::new()),
            _ => (if step.builds() { '+' } else { '-' }, Vec::new()),
        };
        Self { sign, step: step.to_string(), keys }
    }
}

fn changed_keys(old: Option<&Policy>, new: &Policy) -> Vec<String> {
    let (old, new) = (old.map(|policy| policy.definition.clone()).unwrap_or_default(), &new.definition);
    let set = new.iter().filter(|(key, value)| old.get(key) != Some(value)).map(|(key, value)| match old.get(key) {
        Some(was) => format!("{key}: {was} -> {value}"),
        None => format!("{key}: {value}"),
    });
    let removed =
        old.iter().filter(|(key, _)| new.get(key).is_none()).map(|(key, was)| format!("{key}: {was} -> unset"));
    set.chain(removed).collect()
}

impl Outcome {
    fn print(&self) -> Result<()> {
        let verdict = match &self.refusal {
            Some(_) => "would be refused".into(),
            None if self.steps.is_empty() => "no changes".into(),
            None => super::output::counted(self.steps.len() as u64, "step"),
        };
        say_in(Style::new().bold(), format_args!("{}, in vhost {:?}: {verdict}", self.resource, self.vhost))?;
        for Change { sign, step, keys } in &self.steps {
            let style = match sign {
                '+' => Style::new().green(),
                '-' => Style::new().red(),
                _ => Style::new().yellow(),
            };
            say_in(style, format_args!("  {sign} {step}"))?;
            keys.iter().try_for_each(|key| say(format_args!("        {key}")))?;
        }
        self.refusal.iter().chain(&self.notes).try_for_each(|note| say(format_args!("  {note}")))
    }
}
