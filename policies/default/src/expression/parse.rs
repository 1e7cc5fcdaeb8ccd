//! From text, through the `cel` crate's tree, to ours.

use super::functions;
use super::tree::{Node, Op, Owner, Position, Source};
use cel::IdedExpr;
use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue};
use cel::parser::PrattParser;
use cel::parser::pratt_parser::{Lexer, Token, TokenKind};
use sakeeper_guest::names;
use std::ops::Range;

/// CEL reserves the word `namespace`. This stands in for it, and is as long.
const NAMESPACE: &str = "_amespace";
const TYPES: &str = "bool bytes double int list map null_type optional_type string type uint";
const DEEPEST: usize = 100;

fn tokens(source: &str) -> impl Iterator<Item = Token> {
    let mut lexer = Lexer::new(source);
    std::iter::repeat_with(move || lexer.lex())
        .take_while(|token| token.kind != TokenKind::TokEnd && token.end > token.start)
}

/// Where the `}` is that ends the expression at the start of `source`.
pub fn closing_brace(source: &str) -> Option<usize> {
    let mut depth = 0;
    let mut is_closing = |token: &Token| {
        depth += i32::from(token.kind == TokenKind::TokLeftBrace);
        depth -= i32::from(token.kind == TokenKind::TokRightBrace);
        depth < 0
    };
    tokens(source).find(&mut is_closing).map(|token| token.start)
}

/// Parses a part of a field's text. A fault becomes an [`Op::Invalid`].
pub fn parse(field: &str, range: Range<usize>) -> Node {
    let (mut source, mut words) = (field[range.clone()].to_owned(), Vec::new());
    for Token { kind, start, end } in tokens(&field[range.clone()]) {
        if matches!(kind, TokenKind::TokIdent | TokenKind::TokReservedWord) {
            if &source[start..end] == "namespace" {
                source.replace_range(start..end, NAMESPACE);
            }
            words.push((source[start..end].to_owned(), range.start + start));
        }
    }
    let parser = PrattParser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true);
    let mut converter = Converter { field, words, locals: Vec::new(), depth: 0, at: range.start };
    match parser.parse(&source) {
        Ok(expression) => converter.node(&expression),
        Err(errors) => {
            let first = errors.errors.first();
            let (line, column) = first.map_or((1, 1), |error| error.pos);
            let [line, column] = [line, column].map(|n| usize::try_from(n - 1).unwrap_or(0));
            converter.at +=
                source.split_inclusive('\n').take(line).map(str::len).sum::<usize>() + column;
            converter.invalid(first.map_or("it does not parse", |error| &error.msg))
        }
    }
}

struct Converter<'a> {
    field: &'a str,
    /// The identifiers that are still to be met, with their offsets. The parser keeps none.
    words: Vec<(String, usize)>,
    locals: Vec<&'a str>,
    depth: usize,
    /// The offset of the identifier that was met last.
    at: usize,
}

impl<'a> Converter<'a> {
    fn node(&mut self, expression: &'a IdedExpr) -> Node {
        if self.depth >= DEEPEST {
            return self.invalid("it is nested too deeply; split it up");
        }
        self.depth += 1;
        let node = match &expression.expr {
            Expr::Literal(literal) => self.leaf(constant(literal)),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => {
                let operand = self.node(&select.operand);
                self.meet(&select.field);
                let field = select.field.replace(NAMESPACE, "namespace");
                match select.test {
                    true => self.branch(Op::Has(field), vec![operand]),
                    false => self.index(operand, self.leaf(Op::Text(field))),
                }
            }
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => {
                let elements = list.elements.iter().enumerate();
                let elements =
                    elements.map(|(at, it)| self.element(it, list.optional_indices.contains(&at)));
                let elements = elements.collect();
                self.branch(Op::List, elements)
            }
            Expr::Map(map) => {
                let mut args = Vec::new();
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        args.push(self.node(&entry.key));
                        args.push(self.element(&entry.value, entry.optional));
                    }
                }
                self.branch(Op::Map, args)
            }
            Expr::Struct(_) | Expr::Unspecified => self.invalid("there are no messages; use a map"),
        };
        self.depth -= 1;
        node
    }

    fn element(&mut self, expression: &'a IdedExpr, is_optional: bool) -> Node {
        let node = self.node(expression);
        if is_optional { self.branch(Op::IfPresent, vec![node]) } else { node }
    }

    fn variable(&mut self, name: &str) -> Node {
        self.meet(name);
        let local = self.locals.iter().rposition(|local| *local == name);
        self.leaf(match name {
            _ if let Some(index) = local => Op::Local(index),
            NAMESPACE => Op::Object(Owner::Namespace),
            "account" => Op::Object(Owner::Account),
            "item" => Op::Item,
            _ if TYPES.split(' ').any(|known| known == name) => Op::Type(name.to_owned()),
            _ => Op::Invalid(format!("unknown variable {name:?}; use namespace, account or item, as in namespace.labels['key']")),
        })
    }

    /// `operand[key]` or `operand.key`. What is known of the inputs' shape is checked now.
    fn index(&self, operand: Node, key: Node) -> Node {
        let op = match (&operand.op, &key.op) {
            (&Op::Object(owner), Op::Text(field)) => match field.as_str() {
                "name" => Op::Name(owner),
                "labels" => Op::Keys(Source::Labels(owner)),
                "annotations" => Op::Keys(Source::Annotations(owner)),
                _ => Op::Invalid(format!(
                    "{owner} has no {field:?}; use name, labels or annotations"
                )),
            },
            (&Op::Keys(source), Op::Text(key)) => match source {
                Source::Labels(_) => names::check_label_key(key),
                Source::Annotations(_) => names::check_annotation_key(key),
            }
            .map_or_else(Op::Invalid, |()| Op::Key(source, key.clone())),
            _ => return self.branch(Op::Function(INDEX.into()), vec![operand, key]),
        };
        Node { op, ..operand }
    }

    fn call(&mut self, CallExpr { func_name, target, args }: &'a CallExpr) -> Node {
        let package = target.as_ref().and_then(|target| match &target.expr {
            Expr::Ident(name) if ["optional", "strings"].contains(&name.as_str()) => Some(name),
            _ => None,
        });
        let target = target.as_ref().filter(|_| package.is_none());
        let mut nodes = Vec::from_iter(target.map(|target| self.node(target)));
        let is_method = !nodes.is_empty();
        self.meet(func_name);
        let at = Position::of(self.field, self.at);
        if let ("optMap" | "optFlatMap", [variable, body]) = (func_name.as_str(), &args[..])
            && let (Expr::Ident(variable), true) = (&variable.expr, is_method)
        {
            nodes.extend(self.within(&[variable], [body]));
            return Node { op: Op::OptMap { is_flat: func_name != "optMap" }, args: nodes, at };
        }
        nodes.extend(args.iter().map(|argument| self.node(argument)));
        let name = match package {
            Some(package) => format!("{package}.{func_name}"),
            None if func_name == OPT_SELECT => OPT_INDEX.to_owned(),
            None => func_name.clone(),
        };
        if name == INDEX && nodes.len() == 2 {
            let key = nodes.remove(1);
            return self.index(nodes.remove(0), key);
        }
        let op = match functions::check(&name, is_method, &nodes) {
            Err(why) => Op::Invalid(why),
            Ok(()) if is_method => Op::Method(name),
            Ok(()) => Op::Function(name),
        };
        Node { op, args: nodes, at }
    }

    fn comprehension(&mut self, it: &'a ComprehensionExpr) -> Node {
        let mut args = vec![self.node(&it.iter_range)];
        self.meet(&it.iter_var);
        // Appending to a list step by step would copy it each time.
        if let Some((condition, element)) = appended(&it.loop_step) {
            args.extend(
                self.within(&[&it.iter_var], [condition.unwrap_or(&it.loop_cond), element]),
            );
            return self.branch(Op::Collect, args);
        }
        args.push(self.node(&it.accu_init));
        args.extend(self.within(&[&it.accu_var, &it.iter_var], [&it.loop_cond, &it.loop_step]));
        args.extend(self.within(&[&it.accu_var], [&it.result]));
        self.branch(Op::Fold, args)
    }

    fn within<const N: usize>(
        &mut self,
        locals: &[&'a str],
        parts: [&'a IdedExpr; N],
    ) -> [Node; N] {
        self.locals.extend(locals);
        let nodes = parts.map(|part| self.node(part));
        self.locals.truncate(self.locals.len() - locals.len());
        nodes
    }

    fn meet(&mut self, word: &str) {
        if let Some(index) = self.words.iter().position(|(next, _)| next == word) {
            self.at = self.words.remove(index).1;
        }
    }

    fn branch(&self, op: Op, args: Vec<Node>) -> Node {
        Node { op, args, at: Position::of(self.field, self.at) }
    }

    fn leaf(&self, op: Op) -> Node {
        self.branch(op, Vec::new())
    }

    fn invalid(&self, why: &str) -> Node {
        self.leaf(Op::Invalid(why.replace(NAMESPACE, "namespace")))
    }
}

/// The condition and the element in the step of `map` or `filter`.
fn appended(step: &IdedExpr) -> Option<(Option<&IdedExpr>, &IdedExpr)> {
    let Expr::Call(call) = &step.expr else { return None };
    match (call.func_name.as_str(), &call.args[..]) {
        (CONDITIONAL, [condition, step, _]) => Some((Some(condition), appended(step)?.1)),
        (ADD, [_, IdedExpr { expr: Expr::List(list), .. }]) => Some((None, list.elements.first()?)),
        _ => None,
    }
}

fn constant(literal: &LiteralValue) -> Op {
    match literal {
        LiteralValue::Null => Op::Null,
        LiteralValue::Boolean(value) => Op::Bool(*value.inner()),
        LiteralValue::Int(value) => Op::Int(*value.inner()),
        LiteralValue::UInt(value) => Op::Uint(*value.inner()),
        LiteralValue::Double(value) => Op::Double(*value.inner()),
        LiteralValue::String(value) => Op::Text(value.inner().to_owned()),
        LiteralValue::Bytes(value) => Op::Bytes(value.inner().to_vec()),
    }
}
