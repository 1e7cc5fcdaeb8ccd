//! Converts the `cel` crate's tree to the one that is stored with the settings.
//!
//! Nodes are converted in the order of the text, so that each can be given the position of its
//! token. For example, an error in `name.toLower()` points at `toLower`, and one in `a != b` at `!=`.

use super::tokens::Tokens;
use crate::tree::{Key, Loop, Node, Op, Path, Zero};
use cel::IdedExpr;
use cel::common::ast::operators::{CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{CallExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, StructExpr};
use std::cell::Cell;

const TYPE_NAMES: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
];
/// The `sets` of `sets.contains(a, b)` and the like, which the parser takes for a receiver.
const PACKAGES: &[&str] =
    &["base64", "cel", "format", "ip", "lists", "math", "optional", "sets", "strings"];
/// Those whose functions only a guest can supply.
const GUEST_PACKAGES: &[&str] = &["generator", "jsonpatch", "resource"];
const MAX_DEPTH: usize = 100;

pub struct Converter<'a> {
    tokens: Tokens<'a>,
    /// Two slots for each enclosing macro, outermost first. A slot that has no variable is empty.
    locals: Vec<&'a str>,
    depth: usize,
}

impl<'a> Converter<'a> {
    pub fn new(tokens: Tokens<'a>) -> Self {
        Self { tokens, locals: Vec::new(), depth: 0 }
    }

    pub fn convert(&mut self, expression: &'a IdedExpr) -> Node {
        if self.depth >= MAX_DEPTH {
            return self.invalid("it is nested too deeply; split it up");
        }
        self.depth += 1;
        let node = match &expression.expr {
            Expr::Literal(literal) => {
                self.tokens.pass_literal();
                self.node(literal_op(literal), Vec::new())
            }
            Expr::Ident(name) => self.variable(self.tokens.written(name)),
            Expr::Select(select) => {
                let operand = self.convert(&select.operand);
                self.tokens.pass(&select.field);
                if select.test {
                    self.node(Op::Has(select.field.clone()), vec![operand])
                } else {
                    self.select(operand, &select.field, false)
                }
            }
            Expr::Call(call) => self.call(call),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Struct(message) => self.message(message),
            _ => self.invalid("it does not parse"),
        };
        self.depth -= 1;
        node
    }

    fn variable(&mut self, name: &str) -> Node {
        self.tokens.pass(name);
        let op = match self.locals.iter().rposition(|local| *local == name) {
            Some(index) => Op::Local(index),
            None if TYPE_NAMES.contains(&name) => Op::Type(name.to_owned()),
            None => Op::Path(Path { variable: name.to_owned(), keys: Vec::new() }),
        };
        self.node(op, Vec::new())
    }

    fn select(&self, mut operand: Node, field: &str, is_optional: bool) -> Node {
        if !is_optional && let Op::Path(path) = &mut operand.op {
            path.keys.push(Key { name: field.to_owned(), is_index: false });
            return operand;
        }
        self.node(Op::Select { field: field.to_owned(), is_optional }, vec![operand])
    }

    fn list(&mut self, list: &'a ListExpr) -> Node {
        self.tokens.pass("[");
        let mut node = self.node(Op::List, Vec::new());
        for (index, element) in list.elements.iter().enumerate() {
            let is_optional = list.optional_indices.contains(&index);
            node.args.push(self.element(element, is_optional));
        }
        node
    }

    fn map(&mut self, map: &'a MapExpr) -> Node {
        self.tokens.pass("{");
        let mut node = self.node(Op::Map, Vec::new());
        for entry in &map.entries {
            if let EntryExpr::MapEntry(entry) = &entry.expr {
                node.args.push(self.convert(&entry.key));
                node.args.push(self.element(&entry.value, entry.optional));
            }
        }
        node
    }

    fn message(&mut self, message: &'a StructExpr) -> Node {
        let mut node = self.node(Op::Message, Vec::new());
        self.tokens.pass("{");
        for entry in &message.entries {
            if let EntryExpr::StructField(field) = &entry.expr {
                let name = self.tokens.written(&field.field);
                self.tokens.pass(name);
                node.args.push(self.node(Op::String(name.to_owned()), Vec::new()));
                node.args.push(self.element(&field.value, field.optional));
            }
        }
        node
    }

    fn element(&mut self, expression: &'a IdedExpr, is_optional: bool) -> Node {
        let node = self.convert(expression);
        if is_optional { self.node(Op::IfPresent, vec![node]) } else { node }
    }

    fn call(&mut self, call: &'a CallExpr) -> Node {
        let name = self.tokens.written(&call.func_name);
        let Some(receiver) = &call.target else {
            // The parser names an operator with two or three operands `_+_`, `_?_:_` or `@in`.
            return match call.args.as_slice() {
                [left, rest @ ..] if !rest.is_empty() && name.starts_with(['_', '@']) => {
                    self.infix_operator(name, left, rest)
                }
                args => {
                    self.tokens.pass(name.trim_end_matches('_'));
                    self.with_arguments(Op::Function(name.to_owned()), Vec::new(), args)
                }
            };
        };
        if let Expr::Ident(package) = &receiver.expr
            && (PACKAGES.contains(&package.as_str()) || GUEST_PACKAGES.contains(&package.as_str()))
            && !self.locals.contains(&package.as_str())
        {
            self.tokens.pass(package);
            let name = format!("{package}.{name}");
            let is_guests = GUEST_PACKAGES.contains(&package.as_str());
            let op = if is_guests { Op::GuestFunction(name) } else { Op::Function(name) };
            return self.with_arguments(op, Vec::new(), &call.args);
        }
        let receiver = self.convert(receiver);
        self.tokens.pass(name);
        self.method(name, receiver, &call.args)
    }

    fn infix_operator(&mut self, name: &str, left: &'a IdedExpr, rest: &'a [IdedExpr]) -> Node {
        let mut left = self.convert(left);
        if let [IdedExpr { expr: Expr::Literal(LiteralValue::String(text)), .. }] = rest {
            if name == OPT_SELECT {
                self.tokens.pass(text.inner());
                return self.select(left, text.inner(), true);
            }
            if name == INDEX
                && let Op::Path(path) = &mut left.op
            {
                self.tokens.pass_literal();
                path.keys.push(Key { name: text.inner().to_owned(), is_index: true });
                return left;
            }
        }
        let symbol = match name {
            INDEX | OPT_INDEX => "[",
            CONDITIONAL => "?",
            _ => name.trim_matches(['_', '@']),
        };
        self.tokens.pass(symbol);
        self.with_arguments(Op::Function(name.to_owned()), vec![left], rest)
    }

    fn method(&mut self, name: &str, receiver: Node, args: &'a [IdedExpr]) -> Node {
        let (kind, variable_count) = match (name, args.len()) {
            ("all", count @ (2 | 3)) => (Loop::All, count - 1),
            ("exists", count @ (2 | 3)) => (Loop::Exists, count - 1),
            ("exists_one" | "existsOne", count @ (2 | 3)) => (Loop::ExistsOne, count - 1),
            ("filter", 2) => (Loop::Filter, 1),
            ("map", 2 | 3) => (Loop::ToList, 1),
            ("transformList", 3 | 4) => (Loop::ToList, 2),
            ("transformMap", 3 | 4) => (Loop::ToMap, 2),
            ("transformMapEntry", 3 | 4) => (Loop::MergeMaps, 2),
            ("optMap" | "optFlatMap", 2) => {
                let op = Op::OptMap { is_flat: name == "optFlatMap" };
                return self.macro_call(op, receiver, args, 1);
            }
            ("sum", 0) => return self.node(Op::Sum(Cell::new(Zero::Int)), vec![receiver]),
            _ => return self.with_arguments(Op::Method(name.to_owned()), vec![receiver], args),
        };
        let op = Op::Loop { kind, has_two_variables: variable_count == 2 };
        self.macro_call(op, receiver, args, variable_count)
    }

    /// The first arguments name the macro's variables, which the others can read.
    fn macro_call(
        &mut self,
        op: Op,
        receiver: Node,
        args: &'a [IdedExpr],
        variable_count: usize,
    ) -> Node {
        let mut node = self.node(op, vec![receiver]);
        let (variables, bodies) = args.split_at(variable_count);
        let mut names = ["", ""];
        for (index, variable) in variables.iter().enumerate() {
            let Expr::Ident(name) = &variable.expr else {
                return self.invalid("it must first name its variable, as in list.all(x, x != '')");
            };
            let name = self.tokens.written(name);
            self.tokens.pass(name);
            if self.tokens.is_reserved(name) || names.contains(&name) {
                return self.invalid(&format!("the name {name:?} is taken; choose another"));
            }
            names[index] = name;
        }
        self.locals.extend(names);
        for body in bodies {
            node.args.push(self.convert(body));
        }
        self.locals.truncate(self.locals.len() - names.len());
        node
    }

    /// A node at the current position, with `rest` after the arguments that are converted already.
    fn with_arguments(&mut self, op: Op, converted: Vec<Node>, rest: &'a [IdedExpr]) -> Node {
        let mut node = self.node(op, converted);
        for argument in rest {
            node.args.push(self.convert(argument));
        }
        node
    }

    fn invalid(&self, message: &str) -> Node {
        self.node(Op::Invalid(message.to_owned()), Vec::new())
    }

    fn node(&self, op: Op, args: Vec<Node>) -> Node {
        Node { op, args, position: self.tokens.position }
    }
}

fn literal_op(literal: &LiteralValue) -> Op {
    match literal {
        LiteralValue::Null => Op::Null,
        LiteralValue::Boolean(value) => Op::Bool(*value.inner()),
        LiteralValue::Int(value) => Op::Int(*value.inner()),
        LiteralValue::UInt(value) => Op::Uint(*value.inner()),
        LiteralValue::Double(value) => Op::Double(*value.inner()),
        LiteralValue::String(value) => Op::String(value.inner().to_owned()),
        LiteralValue::Bytes(value) => Op::Bytes(value.inner().to_vec()),
    }
}
