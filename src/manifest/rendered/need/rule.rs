//! A constraint's CEL rule, which is anyone's text and so is bounded in time and memory.

use crate::{problem::clip, version};
use cel::{
    Context, Env, ExecutionError, IdedExpr, Program, RuntimeOptions,
    common::ast::{Expr, operators},
};
use serde_json::Value;
use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

const MAX_BYTES: usize = 2048;
const MAX_ITERATIONS: u64 = 1000;
/// For one bundle.
pub const MAX_RULES: usize = 8;
/// The parser and the interpreter recurse, and unoptimised they take much stack for each level.
const STACK: usize = 16 << 20;
/// The variable in which a macro such as `filter` gathers its result.
const ACCUMULATOR: &str = "@result";

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(environment)
});

thread_local! {
    /// The solver tries the same few rules on thousands of bundles in a row.
    static RECENT: RefCell<BTreeMap<String, Option<CelRule>>> = const { RefCell::new(BTreeMap::new()) };
}

pub struct CelRule(Program);

impl CelRule {
    pub fn compile(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("its rule is longer than {MAX_BYTES} bytes, the limit"));
        }
        let program = stacker::grow(STACK, || ENVIRONMENT.compile(text))
            .map_err(|error| format!("its rule is not valid CEL: {}", clip(&error.to_string(), 200)))?;
        if can_grow(program.expression()) {
            return Err(
                "its rule builds a map, or builds a list or text from other values, which is not allowed".into()
            );
        }
        // Its pattern would be compiled anew in each iteration.
        if program.references().has_function("matches") {
            return Err("its rule uses `matches`, which is not allowed".into());
        }
        Ok(Self(program))
    }

    /// As in OLM, a rule that fails on a bundle does not hold for it.
    pub fn holds(text: &str, properties: &[Value]) -> bool {
        RECENT.with_borrow_mut(|recent| {
            if recent.len() >= MAX_RULES && !recent.contains_key(text) {
                recent.clear();
            }
            let rule = recent.entry(text.into()).or_insert_with(|| Self::compile(text).ok());
            rule.as_ref().and_then(|rule| stacker::grow(STACK, || rule.run(properties))) == Some(true.into())
        })
    }

    fn run(&self, properties: &[Value]) -> Option<cel::Value> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.add_variable("properties", properties).ok()?;
        context.add_function("semver_compare", semver_compare).ok()?;
        self.0.execute(&context).ok()
    }
}

fn semver_compare(one: Arc<String>, other: Arc<String>) -> Result<i64, ExecutionError> {
    let versions = version::parse(&one).zip(version::parse(&other));
    let order = versions.map(|(one, other)| one.cmp_precedence(&other) as i64);
    order.ok_or_else(|| ExecutionError::function_error("semver_compare", "not a version"))
}

/// A few nested macros that double a text or a list would fill any memory within the limit on iterations.
fn can_grow(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Call(call) if call.func_name == operators::ADD => match &call.args[..] {
            [IdedExpr { expr: Expr::Ident(name), .. }, added] if name == ACCUMULATOR => match &added.expr {
                Expr::List(list) => list.elements.iter().any(|item| !is_part_of_variable(item)),
                _ => can_grow(added),
            },
            _ => true,
        },
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).any(can_grow),
        Expr::Comprehension(each) => {
            [&each.iter_range, &each.accu_init, &each.loop_cond, &each.loop_step, &each.result]
                .into_iter()
                .any(can_grow)
        }
        Expr::List(list) => list.elements.iter().any(|item| !matches!(item.expr, Expr::Literal(_))),
        Expr::Select(select) => can_grow(&select.operand),
        Expr::Map(_) | Expr::Struct(_) => true,
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => false,
    }
}

/// Such as `p.value.kind`, where `p` is a macro's variable.
fn is_part_of_variable(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Select(select) => is_part_of_variable(&select.operand),
        Expr::Ident(name) => name != "properties",
        _ => false,
    }
}
