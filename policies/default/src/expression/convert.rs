//! Converts the `cel` crate's tree to the one that is stored with the settings.
//!
//! That tree has no positions, so a node gets the position of the identifier that was converted
//! last. For example, an error in `namespace.name.toLower()` points at `toLower`.

use super::signatures;
use super::tree::{MetadataField, Node, ObjectKind, Op};
use crate::error::Position;
use cel::IdedExpr;
use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, SelectExpr,
};
use sakeeper_guest::names;

/// CEL reserves the word `namespace`. The parser is given this instead, which is as long.
pub const NAMESPACE_ALIAS: &str = "_amespace";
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
const MAX_DEPTH: usize = 100;

/// An identifier, and its offset in the field's text.
pub struct Identifier<'a> {
    pub name: &'a str,
    pub offset: usize,
}

pub struct Converter<'a> {
    field_text: &'a str,
    /// The identifiers that have not been converted yet.
    identifiers: Vec<Identifier<'a>>,
    /// The offset of the identifier that was converted last.
    offset: usize,
    /// The variables of the enclosing macros, outermost first.
    locals: Vec<&'a str>,
    depth: usize,
}

impl<'a> Converter<'a> {
    pub fn new(field_text: &'a str, identifiers: Vec<Identifier<'a>>, offset: usize) -> Self {
        Self { field_text, identifiers, offset, locals: Vec::new(), depth: 0 }
    }

    pub fn convert(&mut self, expression: &'a IdedExpr) -> Node {
        if self.depth >= MAX_DEPTH {
            return self.invalid("it is nested too deeply; split it up");
        }
        self.depth += 1;
        let node = match &expression.expr {
            Expr::Literal(literal) => self.leaf(literal_op(literal)),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Struct(_) | Expr::Unspecified => self.invalid("there are no messages; use a map"),
        };
        self.depth -= 1;
        node
    }

    /// A node that reports an error at the current position.
    pub fn invalid(&self, message: &str) -> Node {
        self.leaf(Op::Invalid(message.replace(NAMESPACE_ALIAS, "namespace")))
    }

    fn variable(&mut self, name: &str) -> Node {
        self.advance_to(name);
        if let Some(index) = self.locals.iter().rposition(|local| *local == name) {
            return self.leaf(Op::Local(index));
        }
        let op = match name {
            NAMESPACE_ALIAS => Op::Object(ObjectKind::Namespace),
            "account" => Op::Object(ObjectKind::Account),
            "item" => Op::Item,
            _ if TYPE_NAMES.contains(&name) => Op::Type(name.to_owned()),
            _ => Op::Invalid(format!(
                "unknown variable {name:?}; use namespace, account or item, as in \
                 namespace.labels['key']"
            )),
        };
        self.leaf(op)
    }

    /// `operand.field` or `has(operand.field)`.
    fn select(&mut self, select: &'a SelectExpr) -> Node {
        let operand = self.convert(&select.operand);
        self.advance_to(&select.field);
        let field = select.field.replace(NAMESPACE_ALIAS, "namespace");
        if select.test {
            return self.node(Op::Has(field), vec![operand]);
        }
        let key = self.leaf(Op::String(field));
        self.index(operand, key)
    }

    /// `operand[key]` or `operand.key`. What is known of the inputs' shape is checked now.
    fn index(&self, operand: Node, key: Node) -> Node {
        let op = match (&operand.op, &key.op) {
            (Op::Object(kind), Op::String(field)) => object_field_op(*kind, field),
            (Op::Metadata(field), Op::String(key)) => metadata_value_op(*field, key),
            _ => return self.node(Op::Function(INDEX.into()), vec![operand, key]),
        };
        Node { op, ..operand }
    }

    fn list(&mut self, list: &'a ListExpr) -> Node {
        let mut args = Vec::with_capacity(list.elements.len());
        for (index, element) in list.elements.iter().enumerate() {
            let is_optional = list.optional_indices.contains(&index);
            args.push(self.element(element, is_optional));
        }
        self.node(Op::List, args)
    }

    fn map(&mut self, map: &'a MapExpr) -> Node {
        let mut args = Vec::new();
        for entry in &map.entries {
            if let EntryExpr::MapEntry(entry) = &entry.expr {
                args.push(self.convert(&entry.key));
                args.push(self.element(&entry.value, entry.optional));
            }
        }
        self.node(Op::Map, args)
    }

    fn element(&mut self, expression: &'a IdedExpr, is_optional: bool) -> Node {
        let node = self.convert(expression);
        if is_optional { self.node(Op::IfPresent, vec![node]) } else { node }
    }

    fn call(&mut self, call: &'a CallExpr) -> Node {
        let package = package_of(call);
        let mut args = Vec::new();
        if let Some(receiver) = &call.target
            && package.is_none()
        {
            args.push(self.convert(receiver));
        }
        let is_method = !args.is_empty();
        self.advance_to(&call.func_name);
        let position = Position::of(self.field_text, self.offset);

        // The parser leaves these two macros as calls.
        if is_method
            && matches!(call.func_name.as_str(), "optMap" | "optFlatMap")
            && let [variable, body] = call.args.as_slice()
            && let Expr::Ident(variable) = &variable.expr
        {
            args.push(self.convert_with_locals(&[variable], body));
            let is_flat = call.func_name == "optFlatMap";
            return Node { op: Op::OptMap { is_flat }, args, position };
        }

        for argument in &call.args {
            args.push(self.convert(argument));
        }
        let name = match package {
            Some(package) => format!("{package}.{}", call.func_name),
            None if call.func_name == OPT_SELECT => OPT_INDEX.to_owned(),
            None => call.func_name.clone(),
        };
        if name == INDEX && args.len() == 2 {
            let key = args.remove(1);
            let operand = args.remove(0);
            return self.index(operand, key);
        }
        let op = match signatures::check_call(&name, is_method, &args) {
            Err(message) => Op::Invalid(message),
            Ok(()) if is_method => Op::Method(name),
            Ok(()) => Op::Function(name),
        };
        Node { op, args, position }
    }

    /// The loop that the parser makes of a macro such as `map` or `exists`.
    fn comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Node {
        let loop_variable = comprehension.iter_var.as_str();
        let accumulator = comprehension.accu_var.as_str();
        let range = self.convert(&comprehension.iter_range);
        self.advance_to(loop_variable);

        // Appending to a list step by step would copy it each time.
        if let Some(append) = as_append_step(&comprehension.loop_step) {
            let condition = append.condition.unwrap_or(&comprehension.loop_cond);
            let condition = self.convert_with_locals(&[loop_variable], condition);
            let element = self.convert_with_locals(&[loop_variable], append.element);
            return self.node(Op::Collect, vec![range, condition, element]);
        }

        let loop_locals = [accumulator, loop_variable];
        let start = self.convert(&comprehension.accu_init);
        let condition = self.convert_with_locals(&loop_locals, &comprehension.loop_cond);
        let step = self.convert_with_locals(&loop_locals, &comprehension.loop_step);
        let result = self.convert_with_locals(&[accumulator], &comprehension.result);
        self.node(Op::Fold, vec![range, start, condition, step, result])
    }

    fn convert_with_locals(&mut self, locals: &[&'a str], expression: &'a IdedExpr) -> Node {
        let outer_count = self.locals.len();
        self.locals.extend(locals);
        let node = self.convert(expression);
        self.locals.truncate(outer_count);
        node
    }

    /// Moves the current position to the first identifier of this name that is left, if any.
    fn advance_to(&mut self, name: &str) {
        if let Some(index) = self.identifiers.iter().position(|identifier| identifier.name == name)
        {
            self.offset = self.identifiers.remove(index).offset;
        }
    }

    fn node(&self, op: Op, args: Vec<Node>) -> Node {
        Node { op, args, position: Position::of(self.field_text, self.offset) }
    }

    fn leaf(&self, op: Op) -> Node {
        self.node(op, Vec::new())
    }
}

/// The `optional` of `optional.of(x)`, which the parser takes for a receiver.
fn package_of(call: &CallExpr) -> Option<&str> {
    match &call.target.as_ref()?.expr {
        Expr::Ident(name) if matches!(name.as_str(), "optional" | "strings") => Some(name),
        _ => None,
    }
}

fn object_field_op(kind: ObjectKind, field: &str) -> Op {
    match field {
        "name" => Op::Name(kind),
        "labels" => Op::Metadata(MetadataField::Labels(kind)),
        "annotations" => Op::Metadata(MetadataField::Annotations(kind)),
        _ => Op::Invalid(format!("{kind} has no {field:?}; use name, labels or annotations")),
    }
}

fn metadata_value_op(field: MetadataField, key: &str) -> Op {
    let checked = match field {
        MetadataField::Labels(_) => names::check_label_key(key),
        MetadataField::Annotations(_) => names::check_annotation_key(key),
    };
    match checked {
        Ok(()) => Op::MetadataValue(field, key.to_owned()),
        Err(message) => Op::Invalid(message),
    }
}

/// The step of `map` or `filter`: `result + [element]`, or
/// `condition ? result + [element] : result`.
struct AppendStep<'a> {
    condition: Option<&'a IdedExpr>,
    element: &'a IdedExpr,
}

fn as_append_step(step: &IdedExpr) -> Option<AppendStep<'_>> {
    let Expr::Call(call) = &step.expr else { return None };
    match (call.func_name.as_str(), call.args.as_slice()) {
        (CONDITIONAL, [condition, if_true, _]) => {
            let element = as_append_step(if_true)?.element;
            Some(AppendStep { condition: Some(condition), element })
        }
        (ADD, [_, appended]) => {
            let Expr::List(list) = &appended.expr else { return None };
            Some(AppendStep { condition: None, element: list.elements.first()? })
        }
        _ => None,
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
