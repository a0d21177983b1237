//! From a request to the reasons against it.

use anyhow::{Result, anyhow, bail};
use regorus::Value;
use septum_policy::{Objections, RegoProgram};

/// The parsed programs of every layer.
pub struct Engine(Vec<regorus::Engine>);

impl Engine {
    /// Fails on a syntax error, and on a program that lacks the package or both rules.
    pub fn new(programs: &[RegoProgram]) -> Result<Self> {
        programs.iter().map(load).collect::<Result<_>>().map(Self)
    }

    /// `input` is JSON. Only `deny` and `ask` are read, so a rule called `allow` grants nothing.
    pub fn evaluate(&mut self, input: &str) -> Result<Objections> {
        let input = Value::from_json_str(input)?;
        let mut objections = Objections::default();
        for engine in &mut self.0 {
            engine.set_input(input.clone());
            objections.deny.extend(reasons(engine, "deny")?);
            objections.ask.extend(reasons(engine, "ask")?);
            engine.take_prints()?;
        }
        Ok(objections)
    }
}

fn load(program: &RegoProgram) -> Result<regorus::Engine> {
    let mut engine = regorus::Engine::new();
    engine.set_strict_builtin_errors(true);
    engine.set_gather_prints(true);
    for (name, source) in &program.files {
        engine.add_policy(name.clone(), source.clone())?;
    }
    // The first query also analyses the program, which finds undefined variables.
    engine.eval_query("true".into(), false)?;
    let names = program.files.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    if !engine.get_packages()?.iter().any(|package| package == "data.septum") {
        bail!("{names} has no `package septum`");
    }
    let defines = |rule: &str| engine.clone().compile_with_entrypoint(&rule.into()).is_ok();
    if !defines("data.septum.deny") && !defines("data.septum.ask") {
        bail!("{names} has no `deny` or `ask` rule in `package septum`, and no other is read");
    }
    Ok(engine)
}

fn reasons(engine: &mut regorus::Engine, rule: &str) -> Result<Vec<String>> {
    let wrong =
        || anyhow!("`{rule}` has to be a set of strings: write `{rule} contains \"why\" if …`");
    let text = |reason: &Value| reason.as_string().map(ToString::to_string).map_err(|_| wrong());
    match engine.eval_rule(format!("data.septum.{rule}")) {
        Ok(Value::Set(reasons)) => reasons.iter().map(text).collect(),
        Ok(Value::Undefined) => Ok(Vec::new()),
        Ok(_) => Err(wrong()),
        Err(error) if error.to_string() == "not a valid rule path" => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
