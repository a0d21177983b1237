//! Laying one policy over another.
//!
//! Both functions take the layer apart field by field, so a new key does not compile until
//! someone has decided whether a repository may set it.

use std::mem::take;

use crate::policy::lower;
use crate::{
    Agent, Changes, Commands, Env, Files, Limits, Mode, Network, Policy, Rules, Run, State,
};

impl Policy {
    /// Adds a trusted layer. Lists of grants and of restrictions grow; single values, named
    /// entries and the lists that say "only these" are replaced.
    pub fn merge(&mut self, layer: Self) {
        let Self {
            format: _,
            run,
            files,
            network,
            env,
            secrets,
            limits,
            ceilings: _,
            commands,
            changes,
            rules,
            tools,
            mcp,
            plan,
            audit,
            state,
            agent,
        } = layer;

        let Run { name, actor, tenant, trace_id, mode, record, ask_timeout } = run;
        replace(&mut self.run.name, name);
        replace(&mut self.run.actor, actor);
        replace(&mut self.run.tenant, tenant);
        replace(&mut self.run.trace_id, trace_id);
        replace(&mut self.run.mode, mode);
        self.run.record |= record;
        replace(&mut self.run.ask_timeout, ask_timeout);

        let Files { read, write, hide } = files;
        add(&mut self.files.read, read);
        add(&mut self.files.write, write);
        add(&mut self.files.hide.0, hide.0);

        let Network { allow, ask, confirm: _, deny, body, resolve, publish, sockets } = network;
        add(&mut self.network.allow, allow);
        add(&mut self.network.ask, ask);
        add(&mut self.network.deny, deny);
        self.network.body.extend(body);
        self.network.resolve.extend(resolve);
        add(&mut self.network.publish, publish);
        add(&mut self.network.sockets, sockets);

        let Env { pass, set } = env;
        self.env.set.retain(|name, _| !pass.contains(name));
        self.secrets.retain(|name, _| !set.contains_key(name));
        add(&mut self.env.pass, pass);
        self.env.set.extend(set);
        self.secrets.extend(secrets);
        self.env.set.retain(|name, _| !self.secrets.contains_key(name));
        self.env.pass.retain(|name| !self.env.set.contains_key(name));

        macro_rules! each_limit {
            ($($key:ident),*) => {
                let Limits { $($key),* } = limits;
                $(if $key.is_some() {
                    (self.limits.$key, self.ceilings.$key) = ($key, None);
                })*
            };
        }
        each_limit!(memory, cpus, pids, open_files, disk, timeout);

        let Commands { allow, within: _, ask, deny, programs: _ } = commands;
        if allow.is_some() {
            (self.commands.allow, self.commands.within) = (allow, None);
        }
        add(&mut self.commands.ask, ask);
        add(&mut self.commands.deny, deny);

        let Changes { only, max_files, max_lines, protect } = changes;
        replace(&mut self.changes.only, only);
        replace(&mut self.changes.max_files, max_files);
        replace(&mut self.changes.max_lines, max_lines);
        add(&mut self.changes.protect.0, protect.0);

        let Rules { rego, programs } = rules;
        add(&mut self.rules.rego, rego);
        add(&mut self.rules.programs, programs);

        self.tools.extend(tools);
        replace(&mut self.mcp.tools, mcp.tools);
        if !plan.is_empty() {
            self.plan = plan;
        }
        replace(&mut self.audit.witness, audit.witness);

        let State { keep, shared } = state;
        add(&mut self.state.keep, keep);
        add(&mut self.state.shared, shared);

        let Agent { profile, args, registries, instructions, settings } = agent;
        replace(&mut self.agent.profile, profile);
        replace(&mut self.agent.args, args);
        replace(&mut self.agent.registries, registries);
        add(&mut self.agent.instructions, instructions);
        for (path, more) in settings {
            let settings = self.agent.settings.entry(path).or_default();
            add(&mut settings.carry, more.carry);
            settings.set.extend(more.set);
        }
    }

    /// Adds the part of an untrusted layer that restricts. Returns the keys that were left out,
    /// wholly or in part.
    pub fn narrow(&mut self, layer: Self) -> Vec<&'static str> {
        let Self {
            format: _,
            run,
            files,
            network,
            env,
            secrets,
            limits,
            ceilings: _,
            commands,
            changes,
            rules,
            tools,
            mcp,
            mut plan,
            audit,
            state,
            agent,
        } = layer;
        let Run { name, actor, tenant, trace_id, mode, record, ask_timeout } = run;
        let Files { read, write, hide } = files;
        let Network { allow, ask, confirm: _, deny, body, resolve, publish, sockets } = network;
        let mut left_out = Vec::new();
        let mut leave_out = |key, given: bool| left_out.extend(given.then_some(key));

        leave_out("run.name", name.is_some());
        leave_out("run.actor", actor.is_some());
        // Another tenant's name would escape `lease revoke --tenant`.
        leave_out("run.tenant", tenant.is_some());
        leave_out("run.trace_id", trace_id.is_some());
        leave_out("run.record", record);
        leave_out("run.ask_timeout", ask_timeout.is_some());
        leave_out("files.read", !read.is_empty());
        leave_out("files.write", !write.is_empty());
        leave_out("network.allow", !allow.is_empty());
        leave_out("network.resolve", !resolve.is_empty());
        leave_out("network.publish", !publish.is_empty());
        leave_out("network.sockets", !sockets.is_empty());
        // A variable such as a base URL or LD_PRELOAD steers whatever runs.
        leave_out("env", env != Env::default());
        leave_out("secrets", !secrets.is_empty());
        leave_out("tools", !tools.is_empty());
        leave_out("audit.witness", audit.witness.is_some());
        leave_out("state", state != State::default());
        let Agent { registries, .. } = agent;
        leave_out(
            "agent",
            agent != Agent { registries: registries.filter(|on| !on), ..Agent::default() },
        );
        replace(&mut self.agent.registries, registries.filter(|on| !on));

        // Discarding is stricter than holding, but a repository may not throw work away.
        if let Some(asked) = mode {
            let guarded = Some(asked.min(Mode::Hold)).filter(|mode| *mode != Mode::Live);
            self.run.mode = self.run.mode.max(guarded);
            leave_out("run.mode", self.run.mode != mode);
        }

        add(&mut self.files.hide.0, hide.0);
        add(&mut self.network.confirm, ask);
        add(&mut self.network.deny, deny);
        for (name, rule) in body {
            leave_out("network.body", self.network.body.contains_key(&name));
            self.network.body.entry(name).or_insert(rule);
        }

        macro_rules! each_limit {
            ($($key:ident),*) => {
                let Limits { $($key),* } = limits;
                $(self.ceilings.$key = lower(self.ceilings.$key, $key);)*
            };
        }
        each_limit!(memory, cpus, pids, open_files, disk, timeout);

        let Commands { allow, within: _, ask, deny, programs: _ } = commands;
        leave_out("commands.allow", allow.is_some() && self.commands.within.is_some());
        self.commands.within = take(&mut self.commands.within).or(allow);
        add(&mut self.commands.ask, ask);
        add(&mut self.commands.deny, deny);

        let Changes { only, max_files, max_lines, protect } = changes;
        let budgeted = self.changes.max_files.or(self.changes.max_lines).is_some();
        self.changes.only =
            take(&mut self.changes.only).into_iter().chain(only).reduce(|a, b| a.and(b));
        self.changes.max_files = lower(self.changes.max_files, max_files);
        self.changes.max_lines = lower(self.changes.max_lines, max_lines);
        add(&mut self.changes.protect.0, protect.0);

        add(&mut self.rules.rego, rules.rego);
        add(&mut self.rules.programs, rules.programs);

        if let Some(mut tools) = mcp.tools {
            leave_out("mcp.tools", tools.iter().any(|tool| !self.mcp.offers(tool)));
            tools.retain(|tool| self.mcp.offers(tool));
            self.mcp.tools = Some(tools);
        }

        // A check is a command of the repository's choosing. Each step also has the budgets
        // afresh, so steps would multiply a budget that is already set.
        if self.plan.is_empty() && !budgeted {
            let checks = plan.iter_mut().filter_map(|step| step.check.take()).count();
            leave_out("plan.check", checks > 0);
            self.plan = plan;
        } else {
            leave_out("plan", !plan.is_empty());
        }
        left_out.dedup();
        left_out
    }
}

fn replace<T>(earlier: &mut Option<T>, later: Option<T>) {
    if later.is_some() {
        *earlier = later;
    }
}

fn add<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    let earlier = list.len();
    for item in more {
        if !list[..earlier].contains(&item) {
            list.push(item);
        }
    }
}
